#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "jinja/value.h"

// The algorithms of Python's str. Every byte of a result keeps the origin of the byte that it came from.
namespace brasa::jinja {

// The byte offset of the first or last occurrence, or npos.
size_t find(Arena& arena, std::string_view text, std::string_view needle, Side side = Side::kLeft);
// The byte offset of a character, counted from the end if `index` is negative, and clamped to the text.
size_t offset_of(Arena& arena, std::string_view text, int64_t index);

// `characters` is a string, or none for whitespace.
Text strip(Arena& arena, const Text& text, const Value& characters, Side side);
Text strip(Arena& arena, const Text& text, const Value& characters = None());

// `separator` is a string, or none for runs of whitespace. A negative `max_splits` sets no limit.
List split(Arena& arena, const Text& text, const Value& separator, int64_t max_splits, Side side = Side::kLeft);
List split_lines(Arena& arena, const Text& text, bool keep_ends = false);
// Each item is converted as by str().
Text join(Arena& arena, const List& items, const Text& separator);
Text replace(Arena& arena, const Text& text, const Text& old, const Text& replacement, int64_t max_count);

enum class Case {
  kLower,
  kUpper,
  kCapitalized,
  kTitle,       // str.title: a word starts after any character without case
  kJinjaTitle,  // the filter: a word starts after whitespace, a hyphen or an opening bracket
};
Text change_case(Arena& arena, const Text& text, Case wanted);

// Gives markup, and leaves markup as it is.
Text escape_html(Arena& arena, const Text& text);

}  // namespace brasa::jinja
