#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

// Code points as Python classifies them.
namespace brasa::jinja {

enum class Side { kLeft, kRight };

struct Character {
  int32_t code = 0;  // U+FFFD for a byte that is not UTF-8
  size_t size = 0;   // bytes
};

Character decode_multibyte(std::string_view text, Side side);

// The first or last character of a text that is not empty.
inline Character decode(std::string_view text, Side side = Side::kLeft) {
  const auto byte = static_cast<uint8_t>(side == Side::kLeft ? text.front() : text.back());
  return byte < 0x80 ? Character{.code = byte, .size = 1} : decode_multibyte(text, side);
}

void encode(int32_t code, std::string& out);
// Python's escape: \xe9, \u20ac or \U0001f600.
void encode_escaped(int32_t code, std::string& out);

// The size in bytes of the run of characters, at one side of the text, that `accept` accepts.
template <class Predicate>
size_t run_size(std::string_view text, Side side, Predicate accept) {
  std::string_view rest = text;
  while (!rest.empty()) {
    const Character character = decode(rest, side);
    if (!accept(character.code)) break;
    side == Side::kLeft ? rest.remove_prefix(character.size) : rest.remove_suffix(character.size);
  }
  return text.size() - rest.size();
}

bool is_space(int32_t code);
bool is_line_break(int32_t code);
bool is_printable(int32_t code);
bool is_cased(int32_t code);

}  // namespace brasa::jinja
