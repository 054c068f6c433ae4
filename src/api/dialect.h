#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "api/generation_request.h"
#include "api/served_model.h"
#include "base/json.h"
#include "chat/event.h"
#include "http/server.h"

namespace brasa {

// One of a request's answers, as far as it has come.
struct Choice {
  int index = 0;
  std::string text;
  std::vector<OutputToken> tokens;  // not kept when they are streamed
  FinishEvent finish;
};

// Words one request's reply as one API wants it. It holds what it needs by value, since it outlives the handler.
class Dialect {
 public:
  Dialect(GenerationRequest request, const ServedModel& model)
      : request_(std::move(request)), tokenizer_(model.tokenizer), model_name_(model.aliases.front()) {}
  virtual ~Dialect() = default;

  const GenerationRequest& request() const { return request_; }

  // The reply when it is not streamed.
  virtual Json whole(std::span<const Choice> choices) const = 0;

  // The events of a stream. An empty one carries progress and breaks silences: several agents give up on a stream that
  // has nothing but comment lines.
  virtual void begin_stream(HttpReply& /*reply*/) const {}
  virtual Json empty_event(int index) const = 0;
  virtual Json text_event(int index, const TextEvent& event) const = 0;
  virtual Json finish_event(const Choice& choice) const = 0;
  virtual void end_stream(std::span<const Choice> /*choices*/, HttpReply& /*reply*/) const {}

 protected:
  const Tokenizer& tokenizer() const { return tokenizer_; }
  const std::string& model_name() const { return model_name_; }

 private:
  GenerationRequest request_;
  Tokenizer tokenizer_;
  std::string model_name_;
};

// Starts the dialect's request and returns. The reply is written as the tokens come, and a client that leaves cancels
// the request.
void generate(std::unique_ptr<const Dialect> dialect, const ServedModel& model,
              const std::shared_ptr<HttpReply>& reply);

}  // namespace brasa
