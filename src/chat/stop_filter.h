#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace brasa {

// Passes text on up to the first stop string, with the same result wherever the text is cut. The first is the one that
// ends first, or the longest of those that end together.
class StopFilter {
 public:
  // The engine's thread pays one step per string for each byte of text, so requests are held to these.
  static constexpr size_t kMaxStrings = 128;
  static constexpr size_t kMaxStringBytes = 1024;

  // Empty strings are ignored.
  explicit StopFilter(std::span<const std::string> strings);

  // The text that is now known not to be part of a stop string. After a match there is no more.
  std::string push(std::string_view text);
  // The text that was withheld because a stop string might have begun in it. What is pushed next starts afresh.
  std::string finish();

  const std::optional<std::string>& match() const { return match_; }

 private:
  // One string's Knuth-Morris-Pratt automaton.
  struct Pattern {
    explicit Pattern(std::string string);
    size_t advance(size_t length, char byte) const;

    std::string text;
    std::vector<size_t> borders;  // [i]: the longest proper prefix of text[0..i] that also ends it
    size_t matched = 0;           // bytes of `text` that end what was pushed
  };

  std::vector<Pattern> patterns_;  // longest first
  std::string withheld_;
  std::optional<std::string> match_;
};

}  // namespace brasa
