#pragma once

#include <string_view>

#include "grammar/ebnf.h"
#include "grammar/schema.h"

namespace brasa {

// The most whitespace between two tokens of JSON or two tags: enough to indent, too little to get lost in.
inline constexpr int kMostWhitespace = 40;

// Both take a schema that is satisfiable, and throw an Error if the grammar is too large.

// One JSON value, with no whitespace around it. Properties come in the schema's order.
Ebnf json_grammar(const Schema& schema);
// A value between XML tags, and then `end`: a string is written as it is, and all else as JSON, or as Python writes it.
Ebnf xml_value_grammar(const Schema& schema, std::string_view end);

}  // namespace brasa
