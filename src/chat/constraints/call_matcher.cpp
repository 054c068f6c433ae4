#include "chat/constraints/call_matcher.h"

#include <algorithm>
#include <format>

#include "base/printable.h"
#include "grammar/schema_grammar.h"

namespace brasa {
namespace {

constexpr char kBlanks = '~';

// Whether the name goes on from the word with this byte.
bool continues(std::string_view name, std::string_view word, char byte) {
  return name.size() > word.size() && name[word.size()] == byte && name.starts_with(word);
}

}  // namespace

CallMatcher::CallMatcher(const CallRules& rules, MatcherPool& pool) : rules_(&rules), pool_(&pool) {
  if (rules.syntax->is_xml()) {
    step_ = Step::kCallTag;
  } else {
    expect(R"(~{~"name"~:~")", Step::kName);
  }
}

bool CallMatcher::push(char byte) {
  if (!is_blank(byte)) blanks_ = 0;
  if (script_.empty()) return push_step(byte);
  if (script_.front() == kBlanks) {
    if (is_blank(byte)) return count_blank();
    script_.erase(0, 1);
  }
  if (script_.front() != byte) return false;
  script_.erase(0, 1);
  has_begun_ = true;
  return true;
}

bool CallMatcher::may_be_done() const {
  return step_ == Step::kBareValue && bare_.closed_tags == 2 &&
         (bare_.has_opened || (may_close() && matcher_ == nullptr));
}

Latitude CallMatcher::latitude() const {
  if (!script_.empty()) return Latitude::kUnknown;
  if (step_ == Step::kInGrammar) return Latitude::kByGrammar;
  if (step_ == Step::kKey && frames_.back().plan->others != nullptr && word_.find('\\') == std::string::npos) {
    return Latitude::kAnyText;
  }
  if (step_ != Step::kBareValue || bare_.has_ended || (bare_.follows_close && !word_.empty()))
    return Latitude::kUnknown;
  return matcher_ != nullptr ? Latitude::kPlainByGrammar : Latitude::kAnyText;
}

bool CallMatcher::is_free(size_t member) const {
  return !frames_.back().is_given[member] && frames_.back().plan->members[member].value != nullptr;
}

bool CallMatcher::may_add() const {
  const Frame& frame = frames_.back();
  if (frame.is_array) return frame.plan->count.most != frame.items;
  for (size_t member = 0; member < frame.is_given.size(); ++member) {
    if (is_free(member)) return true;
  }
  return frame.plan->others != nullptr;
}

bool CallMatcher::may_close() const {
  const Frame& frame = frames_.back();
  if (frame.is_array) return frame.items >= frame.plan->count.least;
  for (size_t member = 0; member < frame.is_given.size(); ++member) {
    if (frame.plan->members[member].is_required && !frame.is_given[member]) return false;
  }
  return true;
}

bool CallMatcher::expect(std::string script, Step step) {
  script_ = std::move(script);
  step_ = step;
  word_.clear();
  return true;
}

bool CallMatcher::count_blank() { return ++blanks_ <= kMostWhitespace; }

bool CallMatcher::push_step(char byte) {
  switch (step_) {
    case Step::kCallTag:
      return word_.empty() && is_blank(byte) ? count_blank() : push_call_tag(byte);
    case Step::kName:
      return push_name(byte);
    case Step::kParameterTag:
      return word_.empty() && is_blank(byte) ? count_blank() : push_parameter_tag(byte);
    case Step::kBareValue:
      return push_bare(byte);
    case Step::kFirstMember:
      return is_blank(byte) ? count_blank() : close_frame(byte) || (begin_member() && push_step(byte));
    case Step::kKeyQuote:
      return is_blank(byte) ? count_blank() : byte == '"' && expect({}, Step::kKey);
    case Step::kKey:
      return push_key(byte);
    case Step::kValue:
      return is_blank(byte) ? count_blank() : push_value(byte);
    case Step::kInGrammar:
      // No JSON value can go on with a byte that may also follow it.
      return matcher_->push(byte) || (matcher_->is_complete() && end_value() && push(byte));
    case Step::kAfterValue:
      return is_blank(byte) ? count_blank() : close_frame(byte) || (byte == ',' && begin_member());
    case Step::kDone:
      break;
  }
  return false;
}

// ---- Names ----

bool CallMatcher::push_name(char byte) {
  const ToolSyntax& syntax = *rules_->syntax;
  const auto& tools = rules_->tools;
  const auto tool = byte == (syntax.is_xml() ? syntax.name_close.front() : '"')
                        ? std::ranges::find(tools, word_, &CallRules::Tool::name)
                        : tools.end();
  if (tool == tools.end()) {
    const bool fits = std::ranges::any_of(tools, [&](const auto& any) { return continues(any.name, word_, byte); });
    word_ += byte;
    return fits;
  }
  has_name_ = true;
  if (!syntax.is_xml()) {
    value_ = &tool->plan->arguments();
    return expect(std::format(R"(~,~"{}"~:)", syntax.arguments_key), Step::kValue);
  }
  open_frame(&tool->plan->arguments(), false);
  return expect(std::string(syntax.name_close.substr(1)), Step::kParameterTag);
}

bool CallMatcher::push_key(char byte) {
  Frame& frame = frames_.back();
  const auto& members = frame.plan->members;
  const ValuePlan* others = frame.plan->others;
  if (byte == (is_xml_level() ? rules_->syntax->name_close.front() : '"')) {
    const size_t member = std::ranges::find(members, word_, &ValuePlan::Member::key) - members.begin();
    if (member < members.size() && is_free(member)) {
      frame.is_given[member] = true;
      return end_key(members[member].value);
    }
    const bool is_new = member == members.size() && !word_.empty() && word_.find('\\') == std::string::npos;
    if (is_new && others != nullptr) return end_key(others);
  }
  // A key that is not listed has nothing that needs an escape, in JSON or in a tag.
  const auto is_plain = [](char c) { return !is_control(c) && c != '"' && c != '\\' && c != '<' && c != '>'; };
  bool fits = others != nullptr && is_plain(byte) && word_.find('\\') == std::string::npos;
  for (size_t member = 0; member < members.size() && !fits; ++member) {
    fits = continues(members[member].key, word_, byte) && is_free(member);
  }
  word_ += byte;
  return fits;
}

bool CallMatcher::end_key(const ValuePlan* value) {
  value_ = value;
  if (!is_xml_level()) return expect("~:", Step::kValue);
  std::string script(rules_->syntax->name_close.substr(1));
  if (!value->is_bare) return expect(script, Step::kValue);
  bare_ = {};
  if (value->grammar) matcher_ = pool_->start(*value->grammar);
  return expect(script.append(rules_->syntax->value_padding), Step::kBareValue);
}

// ---- JSON ----

bool CallMatcher::push_value(char byte) {
  if ((byte == '{' && value_->is_object) || (byte == '[' && value_->is_array)) {
    open_frame(value_, byte == '[');
    return expect({}, Step::kFirstMember);
  }
  if (!value_->grammar) return false;
  matcher_ = pool_->start(*value_->grammar);
  step_ = Step::kInGrammar;
  return matcher_->push(byte);
}

void CallMatcher::open_frame(const ValuePlan* plan, bool is_array) {
  frames_.push_back({.plan = plan, .is_array = is_array, .is_given = std::vector<bool>(plan->members.size())});
  value_ = is_array ? plan->items.front() : nullptr;
}

bool CallMatcher::begin_member() {
  if (!may_add()) return false;
  Frame& frame = frames_.back();
  if (!frame.is_array) return expect({}, Step::kKeyQuote);
  value_ = frame.plan->items[std::min<size_t>(frame.items++, frame.plan->items.size() - 1)];
  return expect({}, Step::kValue);
}

bool CallMatcher::close_frame(char byte) {
  if (byte != (frames_.back().is_array ? ']' : '}') || !may_close()) return false;
  frames_.pop_back();
  return end_value();
}

bool CallMatcher::end_value() {
  const ToolSyntax& syntax = *rules_->syntax;
  value_ = nullptr;
  matcher_ = nullptr;
  if (is_xml_level()) return expect(kBlanks + std::string(syntax.parameter_close), Step::kParameterTag);
  if (!frames_.empty()) return expect({}, Step::kAfterValue);
  return expect(syntax.wrapper_close.empty() ? "~}" : std::format("~}}~{}", syntax.wrapper_close), Step::kDone);
}

// ---- XML ----

bool CallMatcher::push_call_tag(char byte) {
  const ToolSyntax& syntax = *rules_->syntax;
  const bool may_call = !has_name_ || (syntax.shares_wrapper && rules_->is_parallel);
  word_ += byte;
  if (may_call && word_ == syntax.call_open) {
    has_begun_ = true;
    return expect({}, Step::kName);
  }
  if (has_name_ && word_ == syntax.wrapper_close) return expect({}, Step::kDone);
  return (may_call && syntax.call_open.starts_with(word_)) || (has_name_ && syntax.wrapper_close.starts_with(word_));
}

bool CallMatcher::push_parameter_tag(char byte) {
  const ToolSyntax& syntax = *rules_->syntax;
  word_ += byte;
  return (syntax.parameter_open.starts_with(word_) && may_add() && enter_tag(syntax.parameter_open)) ||
         (syntax.call_close.starts_with(word_) && may_close() && enter_tag(syntax.call_close));
}

// Moves on if the word is the whole tag.
bool CallMatcher::enter_tag(std::string_view tag) {
  if (word_ != tag) return true;
  value_ = nullptr;
  matcher_ = nullptr;
  if (tag == rules_->syntax->parameter_open) return expect({}, Step::kKey);
  frames_.pop_back();
  return expect({}, Step::kCallTag);
}

// A bare value has no escapes, and may be a file that holds these very tags. As for the parser, a closing tag ends it
// only if the value has not opened that parameter itself, and more of the call follows.
bool CallMatcher::push_bare(char byte) {
  const ToolSyntax& syntax = *rules_->syntax;
  bare_.has_ended = bare_.has_ended || (matcher_ != nullptr && !matcher_->push(byte));
  if (bare_.has_ended && !(bare_.follows_close && bare_.close_is_valid)) return false;
  if (bare_.follows_close) {
    if (word_.empty() && is_blank(byte)) return !bare_.has_ended || count_blank();
    if (bare_.has_ended) {
      step_ = Step::kParameterTag;
      return push_parameter_tag(byte);
    }
    const bool leads_on = continues(syntax.parameter_open, word_, byte) || continues(syntax.call_close, word_, byte);
    if (leads_on && !bare_.close_is_inner) {
      if (!word_.empty()) return bare_.close_is_valid && push_parameter_tag(byte);
      word_ = byte;
      return true;
    }
    bare_.follows_close = false;
  }

  const std::string_view element = syntax.parameter_open.substr(0, syntax.parameter_open.find_first_of(" ="));
  if (word_ == element && (byte == ' ' || byte == '=' || byte == '>')) {
    ++bare_.opened;
    bare_.has_opened = true;
  }
  if (byte == '<') word_.clear();
  word_ += byte;
  if (word_ == syntax.parameter_close || word_ == syntax.call_close) {
    bare_.closed_tags = 1;
  } else if (word_ == syntax.wrapper_close) {
    bare_.closed_tags = bare_.closed_tags == 1 ? 2 : 0;
  } else if (!is_blank(byte) && (bare_.closed_tags == 2 || !syntax.wrapper_close.starts_with(word_))) {
    bare_.closed_tags = 0;
  }
  if (word_ == syntax.parameter_close) {
    bare_.follows_close = true;
    bare_.close_is_inner = bare_.opened > 0;
    bare_.close_is_valid = matcher_ == nullptr || matcher_->is_complete();
    bare_.opened = std::max(bare_.opened - 1, 0);
    word_.clear();
  } else if (const auto begins = [&](std::string_view tag) { return tag.starts_with(word_); }; std::ranges::none_of(
                 std::array{element, syntax.parameter_close, syntax.call_close, syntax.wrapper_close}, begins)) {
    word_.clear();
  }
  return true;
}

}  // namespace brasa
