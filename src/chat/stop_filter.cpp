#include "chat/stop_filter.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace brasa {

StopFilter::Pattern::Pattern(std::string string) : text(std::move(string)), borders(text.size()) {
  for (size_t i = 1; i < text.size(); ++i) borders[i] = advance(borders[i - 1], text[i]);
}

size_t StopFilter::Pattern::advance(size_t length, char byte) const {
  while (length > 0 && text[length] != byte) length = borders[length - 1];
  return text[length] == byte ? length + 1 : 0;
}

StopFilter::StopFilter(std::span<const std::string> strings) {
  for (const std::string& string : strings) {
    if (!string.empty()) patterns_.emplace_back(string);
  }
  std::ranges::sort(patterns_, std::greater(), [](const Pattern& pattern) { return pattern.text.size(); });
}

std::string StopFilter::push(std::string_view text) {
  if (match_) return {};
  for (const char byte : text) {
    withheld_ += byte;
    for (Pattern& pattern : patterns_) {
      pattern.matched = pattern.advance(pattern.matched, byte);
      if (pattern.matched == pattern.text.size()) {
        match_ = pattern.text;
        withheld_.resize(withheld_.size() - pattern.matched);
        return finish();
      }
    }
  }
  size_t doubtful = 0;
  for (const Pattern& pattern : patterns_) doubtful = std::max(doubtful, pattern.matched);
  std::string safe = withheld_.substr(0, withheld_.size() - doubtful);
  withheld_.erase(0, safe.size());
  return safe;
}

std::string StopFilter::finish() {
  for (Pattern& pattern : patterns_) pattern.matched = 0;
  return std::exchange(withheld_, {});
}

}  // namespace brasa
