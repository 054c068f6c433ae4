#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace brasa {

// The length in bytes of the longest prefix that is valid UTF-8.
size_t valid_utf8_prefix(std::string_view text);

// Valid UTF-8 in Unicode's normalization form C.
std::string to_nfc(std::string_view text);

// Byte-level BPE spells each byte as one printable character, such as Ġ for a space. This appends the bytes that a
// spelling stands for. A spelling that has any other character stands for itself.
void append_spelled_bytes(std::string_view spelling, std::string& bytes);

}  // namespace brasa
