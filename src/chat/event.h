#pragma once

#include <cstddef>
#include <string>
#include <variant>
#include <vector>

#include "engine/generation.h"

namespace brasa {

struct OutputToken {
  Sample sample;
  size_t offset = 0;  // characters of output before it
};

// More of the prompt has been computed.
struct ProgressEvent {
  Usage usage;
};

// More of the answer.
struct TextEvent {
  std::string text;                 // valid UTF-8, and not empty
  std::vector<OutputToken> tokens;  // those that begin in this text
  Usage usage;
};

// Comes exactly once, last.
struct FinishEvent {
  Outcome outcome;
  std::string stop_string;                 // with FinishReason::kStopped
  std::vector<OutputToken> hidden_tokens;  // those after the last text: the end token, or a stop string's
};

// What a generation says, in terms that every dialect can be written from.
using Event = std::variant<ProgressEvent, TextEvent, FinishEvent>;

}  // namespace brasa
