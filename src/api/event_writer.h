#pragma once

#include <cstdint>

#include "api/errors.h"
#include "api/json_text.h"
#include "base/json.h"
#include "http/server.h"

namespace brasa {

// Frames a stream's events as its API does. Responses and Messages name each one after its `type`, and Responses also
// numbers them.
class EventWriter {
 public:
  EventWriter(HttpReply& reply, Api api) : reply_(reply), api_(api) {}

  void begin(const Json& heartbeat) { reply_.begin_events(serialize(heartbeat), name_of(heartbeat)); }

  void send(Json event) {
    if (api_ == Api::kResponses) event["sequence_number"] = sent_++;
    reply_.send_event(serialize(event), name_of(event));
  }

  void send_done() { reply_.send_event("[DONE]"); }

 private:
  std::string_view name_of(const Json& event) const {
    return api_ == Api::kCompletions ? std::string_view() : event.at("type").get_ref<const std::string&>();
  }

  HttpReply& reply_;
  Api api_;
  int64_t sent_ = 0;
};

}  // namespace brasa
