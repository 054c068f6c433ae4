#pragma once

#include <vector>

#include "api/field.h"
#include "tokenizer/tokenizer.h"

namespace brasa {

// An id within the vocabulary.
Token read_token(const Field& field, const Tokenizer& tokenizer);

// A string, or an array of strings and ids. No BOS is added.
std::vector<Token> read_tokens(const Field& field, const Tokenizer& tokenizer, bool parse_special);

}  // namespace brasa
