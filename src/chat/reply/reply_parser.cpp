#include "chat/reply/reply_parser.h"

#include <algorithm>
#include <utility>

#include "chat/reply/reply_format.h"

namespace brasa {
namespace {

using Kind = ReplyPart::Kind;

// Where a reply is cut off, "<" or "</" is more likely text than the start of a tag.
constexpr size_t kShortestMarkup = 3;

std::unique_ptr<CallReader> make_call_reader(const ReplyFormat& format) {
  if (format.syntax == nullptr) return nullptr;
  return format.syntax->is_xml() ? make_xml_call_reader(format) : make_json_call_reader(format);
}

// A syntax's tag is empty if it has none.
bool eat_tag(Cursor& in, std::string_view tag) { return !tag.empty() && in.eat(tag); }
bool sees_tag(Cursor& in, std::string_view tag) { return !tag.empty() && in.sees(tag); }

}  // namespace

ReplyParser::ReplyParser(const ReplyFormat& format)
    : format_(format),
      calls_(make_call_reader(format)),
      text_(format.prefill),
      place_(format.starts_in_reasoning ? Place::kReasoning : Place::kAnswer),
      follows_markup_(format.starts_in_reasoning) {
  if (format.starts_in_reasoning && format.prefill.empty())
    write(Kind::kThinkMarkup, std::string(kThinkOpen) + '\n', 0);
}

std::vector<ReplyPart> ReplyParser::push(std::string_view text, Ending ending) {
  text_ += text;
  const bool is_last = ending != Ending::kMoreToCome;
  while (position_ < text_.size() || (is_last && place_ == Place::kCall)) {
    Cursor in(text_, position_, ending);
    if (place_ == Place::kCall) {
      read_call(in);
    } else if (place_ == Place::kDebris) {
      read_debris(in);
    } else {
      read_prose(in);
    }
    if (in.is_undecided()) break;
    position_ = in.position();
  }
  if (is_last) write_last_blanks();
  return std::exchange(parts_, {});
}

void ReplyParser::read_prose(Cursor& in) {
  const bool may_think = format_.has_reasoning || format_.starts_in_reasoning;
  if (!calls_ && place_ == Place::kAnswer && (has_text_ || !may_think)) {
    in.seek(text_.size());  // no markup can follow
  } else if (in.take_blanks()) {
    starts_line_ |= in.since(position_).find('\n') != std::string_view::npos;
    return;
  } else {
    if ((may_think && read_think_tag(in)) || in.is_undecided()) return;
    if ((calls_ && read_call_markup(in)) || in.is_undecided()) return;
    in.seek(position_);
    if (in.is_cut_off() && (follows_call_ || in.rest().size() >= kShortestMarkup)) {
      in.seek(text_.size());
      pass_markup(in.position());
      return;
    }
    in.take_until(" \t\r\n<");
  }
  write_prose(position_, in.position());
}

// Once the answer has begun, think tags are text like any other.
bool ReplyParser::read_think_tag(Cursor& in) {
  const bool is_thinking = place_ == Place::kReasoning;
  const bool is_before_answer = !is_thinking && !has_text_ && !has_calls_;
  const bool opens = (is_thinking ? follows_markup_ : is_before_answer) && in.eat(kThinkOpen);
  const bool closes = !opens && (is_thinking || is_before_answer || owes_think_close_) && in.eat(kThinkClose);
  if (!opens && !closes) return false;

  const bool is_repeated = opens ? is_thinking : owes_think_close_;
  if (!is_repeated) copy(Kind::kThinkMarkup, written_, in.position());
  pass_markup(in.position());
  place_ = opens ? Place::kReasoning : Place::kAnswer;
  owes_think_close_ = false;
  return true;
}

bool ReplyParser::read_call_markup(Cursor& in) {
  const ToolSyntax& syntax = *format_.syntax;
  if (owes_wrapper_close_ && eat_tag(in, syntax.wrapper_close)) {
    owes_wrapper_close_ = follows_call_ = false;
  } else if (follows_call_ && (in.eat(",") || in.eat(";") || in.eat("]") || in.eat("}"))) {
    // What stands between JSON calls, or is left over from one.
  } else if (eat_tag(in, syntax.wrapper_open)) {
    in.eat_any_of(kBlanks);
    const size_t inside = in.position();
    if (read_call_head(in, true)) return true;
    // A wrapper that is doubled, empty or abandoned.
    in.seek(inside);
    const bool is_void = in.sees(syntax.wrapper_open) || in.eat(syntax.wrapper_close) || in.ends_turn();
    if (!starts_line_ || !is_void || in.is_undecided()) return false;
  } else {
    return place_ == Place::kAnswer && starts_line_ && read_call_head(in, false);
  }
  pass_markup(in.position());
  return true;
}

bool ReplyParser::read_call_head(Cursor& in, bool is_wrapped) {
  std::optional<CallHead> head = calls_->eat_head(in);
  if (!head || in.is_undecided() || !is_call(*head, is_wrapped)) return false;
  calls_->start(std::move(head->name));
  if (place_ == Place::kReasoning) {
    write(Kind::kThinkMarkup, '\n' + std::string(kThinkClose), position_);
    owes_think_close_ = true;
  }
  place_ = Place::kCall;
  if (!calls_->name().empty()) start_call(in.position());
  return true;
}

// The less markup there is around a head, the more it takes to tell it from a sentence or an answer in JSON.
bool ReplyParser::is_call(const CallHead& head, bool is_wrapped) const {
  const ToolSyntax& syntax = *format_.syntax;
  const bool is_known = ValueSchema::of_tool(format_.tools, head.name).has_value();
  const bool is_plausible = is_known || head.name.empty() || is_identifier(head.name);
  if (is_wrapped) return is_plausible && (head.is_firm || starts_line_);
  if (!head.is_firm) return false;
  const bool needs_no_wrapper = syntax.wrapper_open.empty();
  if (follows_call_ || (needs_no_wrapper && !has_text_)) return is_plausible;
  return is_known && (!has_text_ || needs_no_wrapper || syntax.is_xml());
}

void ReplyParser::read_call(Cursor& in) {
  const bool was_named = !calls_->name().empty();
  std::string arguments;
  const Progress progress = calls_->step(in, arguments);
  if (in.is_undecided()) return;
  const bool is_named = !calls_->name().empty();
  if (is_named && !was_named) start_call(in.position());
  if (!arguments.empty()) write(Kind::kArguments, arguments, in.position());
  if (progress == Progress::kReading) return;

  place_ = Place::kAnswer;
  if (!is_named && !in.is_cut_off()) {  // it was only JSON
    in.seek(position_);
    write_prose(std::min(text_.find_first_not_of(kBlanks, written_), position_), position_);
    return;
  }
  if (is_named) write(progress == Progress::kDone ? Kind::kCallEnd : Kind::kCallBreak, {}, in.position());
  if (progress == Progress::kBroken) {
    in.seek(position_);
    place_ = Place::kDebris;
  }
  pass_markup(in.position());
  owes_wrapper_close_ = follows_call_ = true;
}

void ReplyParser::read_debris(Cursor& in) {
  const ToolSyntax& syntax = *format_.syntax;
  const bool is_over =
      eat_tag(in, syntax.call_close) || sees_tag(in, syntax.wrapper_close) || sees_tag(in, syntax.wrapper_open);
  if (in.is_undecided()) return;
  if (is_over) {
    place_ = Place::kAnswer;
  } else {
    in.take_until("<");
  }
  pass_markup(in.position());
}

void ReplyParser::start_call(size_t end) {
  has_calls_ = true;
  write(Kind::kCallStart, calls_->name(), end);
}

void ReplyParser::pass_markup(size_t end) {
  written_ = end;
  follows_markup_ = starts_line_ = true;
}

// Writes the blanks that were waiting too. Of those after markup, only the indentation of a new line is kept.
void ReplyParser::write_prose(size_t begin, size_t end) {
  if (follows_markup_) {
    const size_t newline = std::string_view(text_).substr(written_, begin - written_).rfind('\n');
    const size_t line = newline == std::string_view::npos ? begin : written_ + newline + 1;
    if (has_text_) {
      write(Kind::kText, "\n", line);
    } else if (!has_calls_) {
      copy(Kind::kThinkMarkup, written_, line);
    }
    written_ = line;
  }
  copy(place_ == Place::kReasoning ? Kind::kReasoning : Kind::kText, written_, end);
  written_ = end;
  has_text_ |= place_ == Place::kAnswer;
  follows_markup_ = follows_call_ = starts_line_ = false;
}

void ReplyParser::write_last_blanks() {
  if (!follows_markup_) {
    write_prose(text_.size(), text_.size());
  } else if (!has_text_ && !has_calls_) {
    copy(Kind::kThinkMarkup, written_, text_.size());
  }
}

// The client has the prefill already.
void ReplyParser::copy(Kind kind, size_t begin, size_t end) {
  begin = std::max(begin, format_.prefill.size());
  if (begin < end) write(kind, std::string_view(text_).substr(begin, end - begin), end);
}

void ReplyParser::write(Kind kind, std::string_view text, size_t end) {
  const bool is_prose = kind == Kind::kReasoning || kind == Kind::kThinkMarkup || kind == Kind::kText;
  if (is_prose && end < format_.prefill.size()) return;
  if (parts_.empty() || parts_.back().kind != kind) parts_.push_back({.kind = kind});
  parts_.back().text += text;
  parts_.back().end = std::max(end, format_.prefill.size()) - format_.prefill.size();
}

}  // namespace brasa
