#include "cli/typography.h"

#include <algorithm>
#include <array>
#include <boost/algorithm/string/replace.hpp>
#include <cctype>
#include <ranges>

namespace brasa {
namespace {

using Marks = std::array<std::string_view, 3>;

// Opening, closing, and the prime that follows a digit. Blogs mix them up, so any of a kind opens or closes.
constexpr Marks kSingleQuotes = {"\u2018", "\u2019", "\u2032"};
constexpr Marks kDoubleQuotes = {"\u201C", "\u201D", "\u2033"};
constexpr size_t kQuoteBytes = 3;
constexpr std::string_view kNoBreakSpace = "\u00A0";

bool starts_with(std::string_view text, const Marks& marks) {
  return std::ranges::any_of(marks, [&](std::string_view mark) { return text.starts_with(mark); });
}

bool ends_with(std::string_view text, const Marks& marks) {
  return std::ranges::any_of(marks, [&](std::string_view mark) { return text.ends_with(mark); });
}

std::string with_straight_quotes(std::string text) {
  for (const std::string_view mark : kSingleQuotes) boost::replace_all(text, mark, "'");
  for (const std::string_view mark : kDoubleQuotes) boost::replace_all(text, mark, "\"");
  return text;
}

void add_parts(std::string_view word, std::vector<std::string>& words) {
  while (word.ends_with('\r')) word.remove_suffix(1);
  std::vector<std::string> parts;
  for (const auto part : std::views::split(word, kNoBreakSpace)) {
    if (!part.empty()) parts.emplace_back(part.begin(), part.end());
  }
  if (std::ranges::any_of(parts, is_flag) || (parts.empty() && !word.empty())) {
    words.insert(words.end(), parts.begin(), parts.end());
  } else {
    words.emplace_back(word);
  }
}

// The value that starts with `first` and may go on in words[next] and after. Moves `next` past those that it takes.
std::string read_value(const std::string& first, std::span<const std::string> words, size_t& next) {
  if (first.starts_with('{') && starts_with(std::string_view(first).substr(1), kDoubleQuotes)) {
    return with_straight_quotes(first);
  }
  for (const Marks& quotes : {kSingleQuotes, kDoubleQuotes}) {
    if (!starts_with(first, quotes)) continue;
    std::string text = first.substr(kQuoteBytes);
    size_t end = next;
    while (!ends_with(text, quotes) && end < words.size()) text.append(" ").append(words[end++]);
    if (!ends_with(text, quotes)) break;
    next = end;
    return with_straight_quotes(text.substr(0, text.size() - kQuoteBytes));
  }
  return first;
}

}  // namespace

std::string with_plain_dashes(std::string_view text) {
  std::string plain(text);
  for (const char* dash : {"\u2010", "\u2011", "\u2012", "\u2013", "\u2014", "\u2015", "\u2212"}) {
    boost::replace_all(plain, dash, "-");
  }
  return plain;
}

bool is_flag(std::string_view word) {
  const std::string plain = with_plain_dashes(word);
  return plain.starts_with('-') && std::isdigit(static_cast<unsigned char>(plain[1])) == 0;
}

std::vector<std::string> undo_typography(std::span<const std::string> pasted) {
  std::vector<std::string> parts;
  for (const std::string& word : pasted) add_parts(word, parts);
  std::vector<std::string> words;
  for (size_t next = 0; next < parts.size();) {
    const std::string& word = parts[next++];
    const size_t value = is_flag(word) ? word.find('=') + 1 : 0;  // npos + 1 is 0
    words.push_back(word.substr(0, value) + read_value(word.substr(value), parts, next));
  }
  return words;
}

}  // namespace brasa
