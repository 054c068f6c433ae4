#include "jinja/unicode.h"

#include <utf8proc.h>

#include <cstdio>

namespace brasa::jinja {

Character decode_multibyte(std::string_view text, Side side) {
  size_t start = 0;
  if (side == Side::kRight) {
    start = text.size() - 1;
    while (start > 0 && text.size() - start < 4 && (text[start] & 0xC0) == 0x80) --start;
  }
  int32_t code = 0;
  const auto size = utf8proc_iterate(reinterpret_cast<const uint8_t*>(&text[start]), text.size() - start, &code);
  if (size < 0 || (side == Side::kRight && start + size != text.size())) return {.code = 0xFFFD, .size = 1};
  return {.code = code, .size = static_cast<size_t>(size)};
}

void encode(int32_t code, std::string& out) {
  uint8_t bytes[4];
  out.append(bytes, bytes + utf8proc_encode_char(code, bytes));
}

void encode_escaped(int32_t code, std::string& out) {
  char escape[16];
  out.append(escape, std::snprintf(escape, sizeof escape,
                                   code < 0x100     ? "\\x%02x"
                                   : code < 0x10000 ? "\\u%04x"
                                                    : "\\U%08x",
                                   code));
}

bool is_space(int32_t code) {
  return is_line_break(code) || code == '\t' || code == 0x1F || utf8proc_category(code) == UTF8PROC_CATEGORY_ZS;
}

bool is_line_break(int32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 || code == 0x2028 ||
         code == 0x2029;
}

bool is_printable(int32_t code) {
  if (code < 0x7F) return code >= ' ';
  // Separators and the "other" categories end the enumeration, but for unassigned code points, which begin it.
  const auto category = utf8proc_category(code);
  return category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS;
}

bool is_cased(int32_t code) {
  const auto category = utf8proc_category(code);
  return category == UTF8PROC_CATEGORY_LU || category == UTF8PROC_CATEGORY_LL || category == UTF8PROC_CATEGORY_LT;
}

}  // namespace brasa::jinja
