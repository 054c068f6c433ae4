#pragma once

#include <string>
#include <string_view>

#include "grammar/ebnf.h"

namespace brasa {

// How a string's characters are written: as they are, or with JSON's escapes. Neither includes the quotes.
enum class Spelling { kRaw, kJson };

// An expression for so many characters of the set.
std::string write_characters(Ebnf& ebnf, const CharacterSet& set, Count count, Spelling spelling);

struct Pattern {
  std::string expression;
  Count length;  // in characters
};

// The strings in which an ECMAScript regular expression finds a match. Throws an Error for a malformed one, and for
// what a grammar cannot say: lookarounds, backreferences, word boundaries, Unicode properties and anchors in groups.
Pattern write_pattern(Ebnf& ebnf, std::string_view regex, Spelling spelling);

}  // namespace brasa
