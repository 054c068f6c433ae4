#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "chat/event.h"

namespace brasa {

// A run of reasoning, a run of text, or a tool call: a content block to Anthropic, an output item to OpenAI.
struct Part {
  enum class Kind { kReasoning, kText, kCall };
  enum class Status { kOpen, kComplete, kCutOff };

  Kind kind = Kind::kText;
  Status status = Status::kOpen;
  std::string text;     // of a call, its arguments
  CallStartEvent call;  // with kCall
};

// One of a request's answers, as far as it has come.
struct Choice {
  bool has_calls() const { return std::ranges::find(parts, Part::Kind::kCall, &Part::kind) != parts.end(); }
  bool is_cut_off() const { return finish.outcome.reason == FinishReason::kLimit; }

  int index = 0;
  std::vector<Part> parts;
  std::string text;                 // of all the text parts
  std::vector<OutputToken> tokens;  // of that text; not kept when they are streamed
  int reasoning_tokens = 0;
  Usage usage;  // the latest
  FinishEvent finish;
};

}  // namespace brasa
