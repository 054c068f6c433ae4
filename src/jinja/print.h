#pragma once

#include <optional>

#include "jinja/value.h"

// Values as text, byte for byte as Python writes them. Strings and keys keep their origin, escapes included. Brackets,
// quotes and numbers count as the template's.
namespace brasa::jinja {

// str()
void print(TextBuilder& out, const Value& value);
Text str(Arena& arena, const Value& value);

// The arguments of json.dumps.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;
  Text item_separator;
  Text key_separator;
};
Text to_json(Arena& arena, const Value& value, const JsonStyle& style);

// format % operand, with %s, %r, %d and %f, flags, width and precision.
Text format_percent(Arena& arena, const Text& format, const Value& operand);

}  // namespace brasa::jinja
