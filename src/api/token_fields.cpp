#include "api/token_fields.h"

namespace brasa {

Token read_token(const Field& field, const Tokenizer& tokenizer) { return field.integer(0, tokenizer.size() - 1); }

std::vector<Token> read_tokens(const Field& field, const Tokenizer& tokenizer, bool parse_special) {
  if (!field || field.json().is_string()) return tokenizer.encode(field.string(), parse_special);
  if (!field.json().is_array()) field.fail("must be a string, or an array of strings and token ids");

  std::vector<Token> tokens;
  for (const Field& item : field.items()) {
    if (item.json().is_string()) {
      const std::vector<Token> part = tokenizer.encode(item.string(), parse_special);
      tokens.insert(tokens.end(), part.begin(), part.end());
    } else {
      tokens.push_back(read_token(item, tokenizer));
    }
  }
  return tokens;
}

}  // namespace brasa
