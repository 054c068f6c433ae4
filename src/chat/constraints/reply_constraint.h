#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "chat/constraints/call_matcher.h"
#include "chat/constraints/lexicon.h"
#include "sampling/constraint.h"

namespace brasa {

// ReplyRules, compiled.
struct ReplyPlan {
  std::shared_ptr<const Lexicon> lexicon;
  CallRules calls;  // with a syntax and no tools, a call is forbidden
  bool must_call = false;
  std::optional<Grammar> format;

  bool starts_in_reasoning = false;
  bool may_open_reasoning = false;
  int reasoning_budget = -1;
  std::vector<Token> reasoning_end;  // forced when the budget is used up
  std::string prefill;               // of the answer
};

std::unique_ptr<Constraint> make_reply_constraint(std::shared_ptr<const ReplyPlan> plan);

}  // namespace brasa
