#pragma once

#include <array>
#include <span>
#include <string>

#include "tokenizer/vocabulary.h"

namespace brasa {

inline constexpr Token kBeginText = 256;
inline constexpr Token kBeginTurn = 257;
inline constexpr Token kEndTurn = 258;
inline constexpr Token kThink = 259;
inline constexpr Token kFirstPiece = 260;

// A vocabulary without merges, in which a byte's token is its value. The four tokens above follow, then `pieces`.
inline Vocabulary byte_vocabulary(std::span<const std::string> pieces = {}, bool adds_bos = false) {
  // GPT-2's alphabet: a printable byte is its own character, and the others are numbered from U+0100.
  std::array<std::string, 256> letters;
  for (int byte = 0, next = 256; byte < 256; ++byte) {
    const int code = (byte > 32 && byte < 127) || (byte > 160 && byte != 173) ? byte : next++;
    if (code >= 128) letters[byte] += static_cast<char>(0xC0 | (code >> 6));
    letters[byte] += static_cast<char>(code < 128 ? code : 0x80 | (code & 63));
  }

  Vocabulary vocabulary{.pre_tokenizer = "smollm", .bos = kBeginText, .eos = kEndTurn, .add_bos = adds_bos};
  vocabulary.tokens.assign(letters.begin(), letters.end());
  vocabulary.tokens.insert(vocabulary.tokens.end(), {"<|begin|>", "<|im_start|>", "<|im_end|>", "<think>"});
  for (const std::string& piece : pieces) {
    std::string& spelling = vocabulary.tokens.emplace_back();
    for (const unsigned char byte : piece) spelling += letters[byte];
  }
  vocabulary.types.assign(vocabulary.tokens.size(), TokenType::kNormal);
  for (const Token token : {kBeginText, kBeginTurn, kEndTurn}) vocabulary.types[token] = TokenType::kControl;
  vocabulary.types[kThink] = TokenType::kUserDefined;
  return vocabulary;
}

}  // namespace brasa
