#include "chat/constraints/reply_matcher.h"

#include <algorithm>
#include <utility>

#include "grammar/schema_grammar.h"

namespace brasa {
namespace {

constexpr int kNewlinesAfterReasoning = 2;

}  // namespace

ReplyMatcher::ReplyMatcher(const ReplyPlan& plan, MatcherPool& pool)
    : plan_(&plan),
      pool_(&pool),
      part_(plan.starts_in_reasoning ? Part::kReasoning : Part::kOpening),
      may_think_(plan.may_open_reasoning),
      padding_(plan.format ? 0 : kMostWhitespace) {}

bool ReplyMatcher::push(char byte) {
  bool fits = false;
  switch (part_) {
    case Part::kOpening:
      fits = push_opening(byte);
      break;
    case Part::kReasoning:
    case Part::kText:
      fits = push_prose(byte);
      break;
    case Part::kFormat:
      return format_->push(byte);
    case Part::kCall:
      fits = push_call(byte);
      break;
    case Part::kEnd:
      break;
  }
  starts_line_ = byte == '\n' || (starts_line_ && is_blank(byte));
  return fits;
}

void ReplyMatcher::end_reasoning() {
  part_ = Part::kOpening;
  held_.clear();
  may_think_ = is_in_doubt_ = false;
  padding_ = answer() == Part::kFormat ? kNewlinesAfterReasoning : kMostWhitespace;
}

ReplyMatcher::Part ReplyMatcher::answer() const {
  if (plan_->must_call) return Part::kEnd;
  if (!plan_->format) return Part::kText;
  return has_called_ ? Part::kEnd : Part::kFormat;
}

bool ReplyMatcher::may_end() const {
  if (part_ == Part::kFormat) return format_->is_complete();
  if (part_ == Part::kCall && !is_in_doubt_) return call_.may_be_done();
  if (part_ == Part::kEnd || answer() == Part::kText) return true;
  if (has_called_) return held_.empty();
  if (is_reasoning() || answer() != Part::kFormat) return false;
  ReplyMatcher trial = *this;
  return trial.fall_back(Part::kFormat) && trial.may_end();
}

bool ReplyMatcher::is_prose() const {
  const Part part = is_in_doubt_ ? fallback_ : part_ == Part::kOpening ? answer() : part_;
  return part == Part::kReasoning || part == Part::kText;
}

Latitude ReplyMatcher::find_latitude() {
  if (is_prose()) return Latitude::kAnyText;
  if (part_ == Part::kOpening && held_.empty() && answer() == Part::kFormat) {
    fall_back(Part::kFormat);
    return Latitude::kPlainByGrammar;
  }
  if (part_ == Part::kFormat) return Latitude::kByGrammar;
  return part_ == Part::kCall && !is_in_doubt_ ? call_.latitude() : Latitude::kUnknown;
}

bool ReplyMatcher::may_be_slow() const {
  if (part_ == Part::kCall && !is_in_doubt_) return call_.may_be_slow();
  return plan_->format && !is_reasoning() && !has_called_;
}

bool ReplyMatcher::push_opening(char byte) {
  const bool is_padding = answer() == Part::kFormat ? byte == '\n' : is_blank(byte);
  if (held_.empty() && is_padding && padding_ > 0) {
    --padding_;
    return true;
  }
  const std::string_view wrapper = may_call() ? plan_->calls.syntax->wrapper_open : "";
  if (held_.empty() && may_call() && wrapper.empty() && byte == '{')
    return begin_call(answer(), false) && push_call(byte);

  held_ += byte;
  starts_line_ = true;
  if (may_think_ && held_ == kThinkOpen) {
    held_.clear();
    part_ = Part::kReasoning;
    return true;
  }
  // In plain text a call may begin anywhere, so that is where it is looked for.
  const bool may_be_wrapper = answer() != Part::kText && wrapper.starts_with(held_);
  if (may_be_wrapper && held_ == wrapper) return begin_call(Part::kEnd, true);
  return may_be_wrapper || (may_think_ && kThinkOpen.starts_with(held_)) || fall_back(answer());
}

bool ReplyMatcher::fall_back(Part part) {
  if (part == Part::kEnd) return false;
  part_ = part;
  is_in_doubt_ = false;
  if (part == Part::kFormat && plan_->format) format_ = pool_->start(*plan_->format);
  return std::ranges::all_of(std::exchange(held_, {}), [&](char byte) { return push(byte); });
}

bool ReplyMatcher::push_prose(char byte) {
  if (byte == '<') {
    held_.clear();
    tag_starts_line_ = starts_line_;
  } else if (held_.empty()) {
    return true;
  }
  held_ += byte;
  if (part_ == Part::kReasoning && kThinkClose.starts_with(held_)) {
    if (held_ == kThinkClose) end_reasoning();
    return true;
  }
  if (const ToolSyntax* syntax = plan_->calls.syntax) {
    if (held_ == syntax->wrapper_open && may_call()) return begin_call(part_, true);
    if (held_ == syntax->wrapper_open && part_ == Part::kText) return false;
    // Qwen3-Coder often leaves out the first wrapper.
    const bool may_be_bare =
        may_call() && part_ == Part::kText && tag_starts_line_ && syntax->call_open.starts_with(held_);
    if (may_be_bare && held_ == syntax->call_open) {
      return begin_call(part_, false) && std::ranges::all_of(syntax->call_open, [&](char c) { return call_.push(c); });
    }
    if (may_be_bare || syntax->wrapper_open.starts_with(held_)) return true;
  }
  held_.clear();
  return true;
}

bool ReplyMatcher::begin_call(Part fallback, bool is_wrapped) {
  call_ = CallMatcher(plan_->calls, *pool_);
  part_ = Part::kCall;
  held_.clear();
  is_wrapped_ = is_wrapped;
  fallback_ = fallback;
  is_in_doubt_ = fallback != Part::kEnd;
  return true;
}

bool ReplyMatcher::push_call(char byte) {
  const bool fits = call_.push(byte);
  if (is_in_doubt_) {
    // A sentence may name the tag, and an answer may be JSON. The less markup there is, the more it takes to be sure.
    const bool has_own_line = fallback_ == Part::kText && tag_starts_line_ && byte == '\n';
    held_ += byte;
    if (!fits) return fall_back(fallback_);
    is_in_doubt_ = !(is_wrapped_ ? call_.has_begun() || has_own_line : call_.has_name());
    if (!is_in_doubt_) held_.clear();
  }
  if (fits && call_.is_done()) {
    has_called_ = true;
    end_reasoning();
    const ToolSyntax& syntax = *plan_->calls.syntax;
    if (!plan_->calls.is_parallel || syntax.wrapper_open.empty()) part_ = Part::kEnd;
  }
  return fits;
}

}  // namespace brasa
