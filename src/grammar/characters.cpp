#include "grammar/characters.h"

#include <utf8proc.h>

#include <algorithm>
#include <charconv>

#include "base/error.h"

namespace brasa {

CharacterSet::CharacterSet(std::vector<Range> ranges) {
  std::ranges::sort(ranges, {}, &Range::first);
  for (const Range& range : ranges) {
    if (range.first > range.last) throw Error("a range of characters runs backwards");
    if (ranges_.empty() || range.first > ranges_.back().last + 1) {
      ranges_.push_back(range);
    } else {
      ranges_.back().last = std::max(ranges_.back().last, range.last);
    }
  }
}

bool CharacterSet::contains(char32_t character) const {
  const auto range = std::ranges::lower_bound(ranges_, character, {}, &Range::last);
  return range != ranges_.end() && range->first <= character;
}

CharacterSet CharacterSet::complement() const {
  CharacterSet result;
  char32_t next = 0;
  for (const auto [first, last] : ranges_) {
    if (first > next) result.ranges_.push_back({.first = next, .last = first - 1});
    next = last + 1;
  }
  if (next <= kLastCharacter) result.ranges_.push_back({.first = next, .last = kLastCharacter});
  return result;
}

CharacterSet CharacterSet::without(const CharacterSet& other) const {
  std::vector<Range> outside = complement().ranges_;
  outside.insert(outside.end(), other.ranges_.begin(), other.ranges_.end());
  return CharacterSet(std::move(outside)).complement();
}

bool Scanner::skip(std::string_view prefix) {
  if (!rest_.starts_with(prefix)) return false;
  rest_.remove_prefix(prefix.size());
  return true;
}

void Scanner::expect(std::string_view prefix) {
  if (!skip(prefix)) throw Error("expected '{}'", prefix);
}

std::string_view Scanner::take_while(bool (*belongs)(char)) {
  const std::string_view taken(rest_.begin(), std::ranges::find_if_not(rest_, belongs));
  rest_.remove_prefix(taken.size());
  return taken;
}

char32_t Scanner::take_character() {
  if (rest_.empty()) throw Error("the text ends too soon");
  utf8proc_int32_t character = 0;
  const auto size = utf8proc_iterate(reinterpret_cast<const uint8_t*>(rest_.data()), std::ssize(rest_), &character);
  if (size < 0) throw Error("the text is not UTF-8");
  rest_.remove_prefix(size);
  return character;
}

char32_t Scanner::take_hexadecimal(size_t digits) {
  uint32_t value = 0;
  const char* begin = rest_.data();
  if (rest_.size() < digits || std::from_chars(begin, begin + digits, value, 16).ptr != begin + digits) {
    throw Error("expected {} hexadecimal digits", digits);
  }
  if (!utf8proc_codepoint_valid(static_cast<int32_t>(value))) throw Error("U+{:X} is not a character", value);
  rest_.remove_prefix(digits);
  return value;
}

std::optional<char32_t> Scanner::take_escape() {
  if (skip("x")) return take_hexadecimal(2);
  if (skip("u")) return take_hexadecimal(4);
  if (!rest_.empty() && std::isalnum(static_cast<unsigned char>(rest_.front())) != 0) {
    const size_t index = std::string_view("tnvfr").find(rest_.front());
    if (index == std::string_view::npos) return std::nullopt;
    rest_.remove_prefix(1);
    return "\t\n\v\f\r"[index];
  }
  return take_character();
}

std::optional<int> Scanner::take_number() {
  const std::string digits(take_while([](char c) { return c >= '0' && c <= '9'; }));
  if (digits.empty()) return std::nullopt;
  if (digits.size() > 9) throw Error("a number is too large");
  return std::stoi(digits);
}

std::string to_utf8(char32_t character) {
  uint8_t bytes[4];
  return {bytes, bytes + utf8proc_encode_char(static_cast<int32_t>(character), bytes)};
}

}  // namespace brasa
