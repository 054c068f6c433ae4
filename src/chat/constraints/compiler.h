#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "chat/conversation.h"
#include "sampling/constraint.h"
#include "tokenizer/tokenizer.h"

namespace brasa {

struct ToolSyntax;

// What one assistant turn must keep to.
struct ReplyRules {
  std::span<const Json> tools;         // all that may be called, as in Conversation::tools
  const ToolSyntax* syntax = nullptr;  // needed with tools
  ToolChoice tool_choice;
  bool parallel_tool_calls = true;
  ResponseFormat response_format;

  bool starts_in_reasoning = false;  // the prompt ends inside a think block
  bool may_open_reasoning = false;   // otherwise, whether the model may begin with a think block of its own
  int reasoning_budget = -1;         // tokens; a negative one is no limit
  std::string budget_message;
  std::string_view prefill;  // as in ReplyFormat
};

// Turns a request's rules into a factory for Generation::constraint, which is empty if nothing is constrained. Any
// thread but the engine's may call it. `scope` is the API key: compiled grammars are not shared between scopes.
class ConstraintCompiler {
 public:
  // Returns at once; the vocabulary is prepared in the background. It and its factories keep a copy of the tokenizer.
  explicit ConstraintCompiler(const Tokenizer& tokenizer);
  ConstraintCompiler(ConstraintCompiler&&) noexcept;
  ~ConstraintCompiler();

  // Both throw an Error, which is the client's fault, for a format that is malformed or cannot be enforced, and for a
  // tool choice that names no tool. What cannot be enforced in a tool's schema is only logged.
  ConstraintFactory for_reply(const ReplyRules& rules, std::string_view scope) const;
  // For a plain completion, the whole of which has the format.
  ConstraintFactory for_completion(const ResponseFormat& format, std::string_view scope) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace brasa
