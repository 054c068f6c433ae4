#include "tokenizer/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

namespace brasa {
namespace {

using CodePoint = utf8proc_int32_t;

constexpr CodePoint kInvalid = -1;

bool is_ascii(char byte) { return static_cast<uint8_t>(byte) < 0x80; }

// Removes the first character from the text, unless it is invalid.
CodePoint take_character(std::string_view& text) {
  CodePoint character = static_cast<uint8_t>(text.front());
  const auto length = is_ascii(text.front())
                          ? 1
                          : utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), text.size(), &character);
  if (length < 0) return kInvalid;
  text.remove_prefix(length);
  return character;
}

int combining_class(CodePoint character) { return utf8proc_get_property(character)->combining_class; }

// utf8proc_map takes the same steps, but its sort needs quadratic time for a long run of combining marks.
void append_nfc(std::string_view text, std::vector<CodePoint>& characters, std::string& result) {
  constexpr auto kOptions = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE);
  characters.clear();
  while (!text.empty()) {
    std::array<CodePoint, 4> parts{};  // no canonical decomposition is longer
    const auto count = utf8proc_decompose_char(take_character(text), parts.data(), parts.size(), kOptions, nullptr);
    characters.insert(characters.end(), parts.begin(), parts.begin() + count);
  }
  for (auto marks = characters.begin(); marks != characters.end();) {
    marks = std::find_if(marks, characters.end(), combining_class);
    const auto end = std::find_if_not(marks, characters.end(), combining_class);
    if (end - marks > 1) std::ranges::stable_sort(marks, end, {}, combining_class);
    marks = end;
  }
  characters.push_back(0);  // room for the terminator: utf8proc_reencode writes UTF-8 over its input
  const auto size = utf8proc_reencode(characters.data(), characters.size() - 1, kOptions);
  result.append(reinterpret_cast<const char*>(characters.data()), size);
}

// By code point. Printable Latin-1 stands for itself, and the other 68 bytes take the characters from U+0100 on.
constexpr auto kSpelledBytes = [] {
  std::array<int16_t, 256 + 68> bytes{};
  bytes.fill(kInvalid);
  int spare = 256;
  for (int16_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte >= '!' && byte <= '~') || (byte >= 0xA1 && byte != 0xAD);
    bytes[printable ? byte : spare++] = byte;
  }
  return bytes;
}();

}  // namespace

size_t valid_utf8_prefix(std::string_view text) {
  std::string_view rest = text;
  while (!rest.empty() && take_character(rest) != kInvalid) {
  }
  return text.size() - rest.size();
}

std::string to_nfc(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  std::vector<CodePoint> characters;
  // ASCII never changes, except that the last character of a run may take an accent from what follows.
  for (auto done = text.begin(); done != text.end();) {
    auto begin = std::find_if_not(done, text.end(), is_ascii);
    const auto end = std::find_if(begin, text.end(), is_ascii);
    if (begin != done) --begin;
    result.append(done, begin);
    append_nfc({begin, end}, characters, result);
    done = end;
  }
  return result;
}

void append_spelled_bytes(std::string_view spelling, std::string& bytes) {
  const size_t start = bytes.size();
  for (std::string_view rest = spelling; !rest.empty();) {
    const auto character = static_cast<size_t>(take_character(rest));
    if (character >= kSpelledBytes.size() || kSpelledBytes[character] == kInvalid) {
      bytes.resize(start);
      bytes += spelling;
      return;
    }
    bytes += static_cast<char>(kSpelledBytes[character]);
  }
}

}  // namespace brasa
