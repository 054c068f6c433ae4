#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "api/choice.h"
#include "api/event_writer.h"
#include "api/generation_request.h"
#include "api/served_model.h"
#include "base/json.h"
#include "http/server.h"

namespace brasa {

// Words one request's reply as one API wants it. It holds what it needs by value, since it outlives the handler.
class Dialect {
 public:
  Dialect(GenerationRequest request, const ServedModel& model)
      : request_(std::move(request)), tokenizer_(model.tokenizer), model_name_(model.aliases.front()) {}
  virtual ~Dialect() = default;

  const GenerationRequest& request() const { return request_; }
  virtual Api api() const { return Api::kCompletions; }

  // The reply when it is not streamed.
  virtual Json whole(std::span<const Choice> choices) const = 0;

  // Carries progress and breaks silences: several agents give up on a stream that has nothing but comment lines.
  virtual Json empty_event(int index) const = 0;

  // The rest of a stream, in order. The part in question is the choice's last, and parts never overlap.
  virtual void begin_stream(EventWriter& /*writer*/) const {}
  // Comes once the prompt is computed.
  virtual void begin_choice(const Choice& /*choice*/, EventWriter& /*writer*/) const {}
  virtual void begin_part(const Choice& /*choice*/, EventWriter& /*writer*/) const {}
  // More of a part of any kind. Null sends nothing.
  virtual Json delta_event(const Choice& choice, const TextEvent& delta) const = 0;
  virtual void end_part(const Choice& /*choice*/, EventWriter& /*writer*/) const {}
  virtual Json finish_event(const Choice& choice) const = 0;
  virtual void end_stream(std::span<const Choice> /*choices*/, EventWriter& /*writer*/) const {}
  // Takes the place of end_stream. `error` is the body that the reply would have had without streaming.
  virtual Json failure_event(const Choice& /*choice*/, const Json& error) const { return error; }

 protected:
  const Tokenizer& tokenizer() const { return tokenizer_; }
  const std::string& model_name() const { return model_name_; }

 private:
  GenerationRequest request_;
  Tokenizer tokenizer_;
  std::string model_name_;
};

// 128 random bits in hexadecimal. Clients merge replies that share an id.
std::string random_id();

// Starts the dialect's request and returns. The reply is written as the tokens come, and a client that leaves cancels
// the request.
void generate(std::unique_ptr<const Dialect> dialect, const ServedModel& model,
              const std::shared_ptr<HttpReply>& reply);

}  // namespace brasa
