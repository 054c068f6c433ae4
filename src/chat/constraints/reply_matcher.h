#pragma once

#include <string>

#include "chat/constraints/reply_constraint.h"

namespace brasa {

// Follows a reply byte by byte through its reasoning, text and calls. It is copied and rewound as CallMatcher is.
class ReplyMatcher {
 public:
  ReplyMatcher(const ReplyPlan& plan, MatcherPool& pool);

  // After a refusal it is of no further use.
  bool push(char byte);
  void end_reasoning();

  bool may_end() const;
  // Reasoning and plain text may hold control tokens, which have no text.
  bool is_prose() const;
  bool is_reasoning() const { return (is_in_doubt_ ? fallback_ : part_) == Part::kReasoning; }
  bool is_within_tag() const { return !held_.empty() || is_in_doubt_; }

  Matcher* matcher() const { return part_ == Part::kCall ? call_.matcher() : format_; }
  // May start a matcher, as if it had pushed a byte.
  Latitude find_latitude();
  bool may_be_slow() const;

 private:
  enum class Part {
    kOpening,  // of the reply, of the answer or of a further call: what comes is not known yet
    kReasoning,
    kText,
    kFormat,
    kCall,
    kEnd,
  };

  bool may_call() const { return !plan_->calls.tools.empty(); }
  // What an opening turns out to be if it is no tag; kEnd if it must be one.
  Part answer() const;

  bool push_opening(char byte);
  bool push_prose(char byte);
  bool push_call(char byte);
  bool begin_call(Part fallback, bool is_wrapped);
  // Pushes what was held once more, as part of something else.
  bool fall_back(Part part);

  const ReplyPlan* plan_;
  MatcherPool* pool_;
  Part part_;
  std::string held_;  // the start of a tag, or of what may be a call
  bool may_think_;
  bool has_called_ = false;
  int padding_ = 0;  // blanks that an opening may still have
  bool starts_line_ = true;
  bool tag_starts_line_ = false;

  CallMatcher call_;
  bool is_wrapped_ = false;
  bool is_in_doubt_ = false;  // what looks like a call may yet be part of the fallback
  Part fallback_ = Part::kEnd;
  Matcher* format_ = nullptr;
};

}  // namespace brasa
