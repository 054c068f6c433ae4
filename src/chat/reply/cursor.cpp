#include "chat/reply/cursor.h"

#include <algorithm>
#include <cctype>

namespace brasa {

bool Cursor::at_end() {
  hit_end_ |= rest().empty();
  return rest().empty();
}

bool Cursor::ends_turn() {
  const size_t begin = position_;
  eat_any_of(kBlanks);
  const bool is_last = at_end();
  position_ = begin;
  return is_last && ending_ == Ending::kEndOfTurn;
}

bool Cursor::sees(std::string_view literal) {
  if (rest().starts_with(literal)) return true;
  hit_end_ |= literal.starts_with(rest());
  return false;
}

bool Cursor::eat(std::string_view literal) {
  if (!sees(literal)) return false;
  position_ += literal.size();
  return true;
}

bool Cursor::eat_after_blanks(std::string_view literal) {
  const size_t begin = position_;
  eat_any_of(kBlanks);
  if (eat(literal)) return true;
  position_ = begin;
  return false;
}

std::string_view Cursor::eat_any_of(std::string_view characters) {
  const std::string_view window = rest().substr(0, kMostLookahead);
  const std::string_view run = window.substr(0, window.find_first_not_of(characters));
  position_ += run.size();
  at_end();
  return run;
}

std::optional<std::string_view> Cursor::eat_name(std::string_view open, std::string_view close) {
  if (!sees(open)) return std::nullopt;
  const std::string_view window = rest().substr(open.size(), kMostLookahead);
  const std::string_view name = window.substr(0, window.find(close));
  if (name.find('\n') != std::string_view::npos) return std::nullopt;
  if (name.size() == window.size()) {
    hit_end_ |= window.size() < kMostLookahead;
    return std::nullopt;
  }
  if (name.empty()) return std::nullopt;
  position_ += open.size() + name.size() + close.size();
  return name;
}

bool Cursor::take_blanks() {
  const size_t begin = position_;
  position_ = std::min(text_.find_first_not_of(kBlanks, begin), text_.size());
  return position_ > begin;
}

std::string_view Cursor::take_until(std::string_view stops) {
  const size_t begin = position_;
  position_ = std::min(text_.find_first_of(stops, begin + 1), text_.size());
  return since(begin);
}

bool is_identifier(std::string_view name) {
  const auto is_letter = [](unsigned char c) { return c >= 0x80 || c == '_' || std::isalnum(c) != 0; };
  const auto is_joiner = [](char c) { return c == '-' || c == '.' || c == ':' || c == '/'; };
  return std::ranges::any_of(name, is_letter) &&
         std::ranges::all_of(name, [&](char c) { return is_letter(c) || is_joiner(c); });
}

}  // namespace brasa
