#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/token.h"

namespace brasa {

// The values are GGUF's.
enum class TokenType : int32_t { kNormal = 1, kUnknown = 2, kControl = 3, kUserDefined = 4, kUnused = 5, kByte = 6 };

// A byte-level BPE vocabulary, as a GGUF file stores it under `tokenizer.ggml`.
struct Vocabulary {
  std::string pre_tokenizer;  // "qwen2", "smollm", ...
  std::vector<std::string> tokens;
  std::vector<TokenType> types;
  std::vector<std::string> merges;  // "left right", by rank
  std::optional<Token> bos;
  std::optional<Token> eos;
  std::vector<Token> other_end_tokens;  // the ids given for eot, eom, fim_pad, fim_rep and fim_sep
  std::optional<bool> add_bos;          // when absent, the pre-tokenizer decides
};

}  // namespace brasa
