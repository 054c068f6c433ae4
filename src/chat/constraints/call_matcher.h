#pragma once

#include <memory>
#include <string>
#include <vector>

#include "chat/constraints/argument_plan.h"
#include "chat/constraints/matcher_pool.h"
#include "chat/reply/tool_syntax.h"

namespace brasa {

// The calls that a reply may make.
struct CallRules {
  struct Tool {
    std::string name;  // as it is written
    std::shared_ptr<const ArgumentPlan> plan;
  };

  const ToolSyntax* syntax = nullptr;
  std::vector<Tool> tools;
  bool is_parallel = true;
};

// Which tokens are known to fit without trying them.
enum class Latitude {
  kUnknown,
  kAnyText,         // all of Lexicon::plain
  kPlainByGrammar,  // of those, exactly the ones that the matcher takes
  kByGrammar,       // the same, and any other token that it takes
};

inline bool is_blank(char byte) { return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r'; }

// Follows what stands in one wrapper, and the wrapper's closing tag, byte by byte. A copy can try bytes, as long as the
// pool is rewound afterwards. Whatever it has taken can be completed.
class CallMatcher {
 public:
  CallMatcher() = default;
  CallMatcher(const CallRules& rules, MatcherPool& pool);

  // After a refusal it is of no further use.
  bool push(char byte);

  bool has_begun() const { return has_begun_; }  // its first bracket or tag is complete
  bool has_name() const { return has_name_; }
  bool is_done() const { return step_ == Step::kDone && script_.empty(); }
  // Whether the turn may end although it is not done: a bare value may have hidden its own end.
  bool may_be_done() const;

  Matcher* matcher() const { return matcher_; }
  Latitude latitude() const;
  bool may_be_slow() const { return value_ != nullptr && value_->may_be_slow; }

 private:
  enum class Step {
    kCallTag,  // XML: a call, or the end of the wrapper
    kName,
    kParameterTag,  // XML: a parameter, or the end of the call
    kBareValue,
    kFirstMember,  // after `{` or `[`
    kKeyQuote,
    kKey,
    kValue,
    kInGrammar,
    kAfterValue,
    kDone,
  };

  // An object or array that is open.
  struct Frame {
    const ValuePlan* plan;
    bool is_array = false;
    int items = 0;
    std::vector<bool> is_given;  // by member
  };

  // Where a bare value stands with respect to the tags in it.
  struct Bare {
    int opened = 0;  // parameters that it has opened and not closed
    bool has_opened = false;
    bool has_ended = false;       // its grammar takes no more
    bool follows_close = false;   // since a closing tag, only blanks or the start of another tag
    bool close_is_inner = false;  // that tag pairs with one that the value opened
    bool close_is_valid = false;  // the value may end at that tag
    int closed_tags = 0;          // at its end so far: 1 after that of a parameter or call, 2 after the wrapper's too
  };

  bool is_xml_level() const { return rules_->syntax->is_xml() && frames_.size() == 1; }
  bool is_free(size_t member) const;
  bool may_add() const;
  bool may_close() const;

  // The text must come next, where '~' stands for optional blanks, and then the step.
  bool expect(std::string script, Step step);
  bool count_blank();
  bool push_step(char byte);
  bool push_call_tag(char byte);
  bool push_name(char byte);
  bool push_parameter_tag(char byte);
  bool enter_tag(std::string_view tag);
  bool push_bare(char byte);
  bool push_key(char byte);
  bool end_key(const ValuePlan* value);
  bool push_value(char byte);
  bool begin_member();
  bool close_frame(char byte);
  void open_frame(const ValuePlan* plan, bool is_array);
  bool end_value();

  const CallRules* rules_ = nullptr;
  MatcherPool* pool_ = nullptr;
  Step step_ = Step::kDone;
  std::string script_;
  std::string word_;  // the name or tag so far
  int blanks_ = 0;    // in a row
  bool has_begun_ = false;
  bool has_name_ = false;
  std::vector<Frame> frames_;
  const ValuePlan* value_ = nullptr;  // the one under way, or about to begin
  Matcher* matcher_ = nullptr;
  Bare bare_;
};

}  // namespace brasa
