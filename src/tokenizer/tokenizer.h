#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/marked_text.h"
#include "base/token.h"
#include "tokenizer/vocabulary.h"

namespace brasa {

// Byte-level BPE. It never changes once built, so threads may share one, and copies are cheap.
class Tokenizer {
 public:
  // Throws an Error if the vocabulary is inconsistent or its pre-tokenizer unknown.
  explicit Tokenizer(const Vocabulary& vocabulary);

  // User-defined tokens are always recognised, control tokens only with `parse_special`. The text may be any bytes.
  // Neither overload adds BOS.
  std::vector<Token> encode(std::string_view text, bool parse_special) const;
  // Recognises a control token only if none of its bytes is untrusted. The spans change nothing else.
  std::vector<Token> encode(const MarkedText& text) const;
  // Joins the pieces, those of control tokens too. The result need not be valid UTF-8.
  std::string decode(std::span<const Token> tokens) const;

  int size() const { return static_cast<int>(pieces().size()); }
  // The bytes that each token stands for, which may end inside a character. An unused token has none.
  std::span<const std::string_view> pieces() const;
  // These two, and decode, throw an Error for a token outside the vocabulary.
  std::string_view piece(Token token) const;
  TokenType type(Token token) const;
  // The token whose piece this is, such as "<think>". An added token wins over a normal one.
  std::optional<Token> find(std::string_view piece) const;

  std::optional<Token> bos() const;
  std::optional<Token> eos() const;
  // Whether a prompt should start with bos(), which is then present.
  bool adds_bos() const;
  // The tokens that end a generation, ascending.
  const std::vector<Token>& end_tokens() const;
  bool is_end_token(Token token) const;
  // Filler that must never be generated, ascending.
  const std::vector<Token>& unused_tokens() const;

 private:
  struct Tables;
  std::shared_ptr<const Tables> tables_;
};

}  // namespace brasa
