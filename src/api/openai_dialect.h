#pragma once

#include <ctime>
#include <span>
#include <string>
#include <string_view>

#include "api/dialect.h"

namespace brasa {

struct OpenAiNames {
  std::string_view id_prefix;
  std::string_view whole_object;
  std::string_view event_object;
};

// What OpenAI's chat and text completions share: the envelope around `choices`, `usage`, and the end of a stream.
class OpenAiDialect : public Dialect {
 public:
  Json whole(std::span<const Choice> choices) const final;
  Json empty_event(int index) const final;
  Json delta_event(const Choice& choice, const TextEvent& delta) const final;
  Json finish_event(const Choice& choice) const final;
  void end_stream(std::span<const Choice> choices, EventWriter& writer) const final;

 protected:
  OpenAiDialect(OpenAiNames names, const Field& body, GenerationRequest request, const ServedModel& model);

  // The members of a choice that hold its output: all of it, or more of a part. `text` may be empty.
  virtual Json answer_json(const Choice& choice) const = 0;
  virtual Json delta_json(const Part& part, std::string_view text) const = 0;
  virtual Json logprobs_json(std::span<const OutputToken> tokens) const = 0;

  // An event with one choice, given the members that hold its text.
  Json event(int index, Json text) const;

 private:
  Json envelope(Json choices) const;
  Json choice_json(int index, Json text, std::span<const OutputToken> tokens) const;
  void add_totals(Json& reply, std::span<const Choice> choices) const;

  OpenAiNames names_;
  std::string id_;
  std::time_t created_ = std::time(nullptr);
  bool streams_usage_;
};

}  // namespace brasa
