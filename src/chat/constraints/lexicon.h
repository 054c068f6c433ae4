#pragma once

#include <string_view>
#include <vector>

#include "grammar/matcher.h"
#include "sampling/constraint.h"
#include "tokenizer/tokenizer.h"

namespace brasa {

// What all constraints on one vocabulary share.
struct Lexicon {
  struct Entry {
    std::string_view text;
    Token token;
  };

  explicit Lexicon(Tokenizer source);

  Tokenizer tokenizer;
  // By token. End tokens, filler and control tokens that are not tags of a reply have none.
  std::vector<std::string_view> texts;
  std::vector<Entry> sorted;  // those with text, by it
  // Of those, the ones that can end a value, a name or a tag. Any other leaves a text or a value where it is.
  std::vector<Entry> delimiting;
  TokenMask plain;  // the others with text
  std::vector<Token> textless;

  GrammarVocabulary vocabulary;
  // Most values are of these, and their masks are the dearest, so they are made ahead of the first request.
  Grammar any_string;
  Grammar any_value;
};

}  // namespace brasa
