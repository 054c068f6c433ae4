#pragma once

#include <cstddef>
#include <string>
#include <variant>
#include <vector>

#include "engine/generation.h"

namespace brasa {

struct OutputToken {
  Sample sample;
  size_t offset = 0;  // characters of output before it, markup included
};

// More of the prompt has been computed.
struct ProgressEvent {
  Usage usage;
};

// Each generated token is handed over once, in order: with the event in whose text it begins or, if it is markup, with
// the next one that has `tokens`.

// More of the reasoning. It comes before any call, and with ReasoningFormat::kSeparate before any text.
struct ReasoningEvent {
  std::string text;  // valid UTF-8, and not empty
  std::vector<OutputToken> tokens;
  Usage usage;
};

// More of the answer. It may come before, between and after calls.
struct TextEvent {
  std::string text;  // valid UTF-8, and not empty
  std::vector<OutputToken> tokens;
  Usage usage;
};

// A tool call begins. Only its arguments come between this and its CallEndEvent, which always follows.
struct CallStartEvent {
  int index = 0;     // among the reply's calls
  std::string id;    // "call_" and 24 random letters and digits
  std::string name;  // as the model wrote it, which need not be one of the tools
};

// More of a call's arguments. The fragments of a complete call join into one JSON object, "{}" at the least.
struct CallArgumentsEvent {
  int index = 0;
  std::string text;  // valid UTF-8, and not empty
  std::vector<OutputToken> tokens;
  Usage usage;
};

struct CallEndEvent {
  int index = 0;
  bool complete = true;  // if not, it was cut off, and its fragments do not join into valid JSON
};

// Comes exactly once, last.
struct FinishEvent {
  Outcome outcome;
  std::string stop_string;                 // with FinishReason::kStopped
  std::vector<OutputToken> hidden_tokens;  // those that no event has had: the end token, a stop string's, markup
};

// What a generation says, in terms that every dialect can be written from.
using Event = std::variant<ProgressEvent, ReasoningEvent, TextEvent, CallStartEvent, CallArgumentsEvent, CallEndEvent,
                           FinishEvent>;

}  // namespace brasa
