#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace brasa {

inline constexpr char32_t kLastCharacter = 0x10FFFF;

// A set of Unicode code points.
class CharacterSet {
 public:
  struct Range {
    char32_t first;
    char32_t last;
  };

  CharacterSet() = default;
  CharacterSet(std::initializer_list<Range> ranges) : CharacterSet(std::vector(ranges)) {}
  explicit CharacterSet(std::vector<Range> ranges);

  bool contains(char32_t character) const;
  CharacterSet complement() const;
  CharacterSet without(const CharacterSet& other) const;
  // Ascending, and no two touch.
  const std::vector<Range>& ranges() const { return ranges_; }

 private:
  std::vector<Range> ranges_;
};

// Reads the text of a grammar or a pattern. Each function throws an Error if the text does not hold what it takes.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  std::string_view rest() const { return rest_; }
  bool skip(std::string_view prefix);
  void expect(std::string_view prefix);
  std::string_view take_while(bool (*belongs)(char));
  char32_t take_character();
  char32_t take_hexadecimal(size_t digits);
  // What follows a backslash, if it is one of C's usual escapes or a punctuation mark.
  std::optional<char32_t> take_escape();
  // Empty if no digit comes next.
  std::optional<int> take_number();

 private:
  std::string_view rest_;
};

std::string to_utf8(char32_t character);

}  // namespace brasa
