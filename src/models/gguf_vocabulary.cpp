#include "models/gguf_vocabulary.h"

#include <string>
#include <string_view>
#include <vector>

#include "models/hyperparameters.h"

namespace brasa {
namespace {

void require_byte_level(const Metadata& metadata) {
  const auto kind = metadata.get<std::string_view>("tokenizer.ggml.model");
  if (kind == "gpt2") return;
  throw Error("the vocabulary is {} (tokenizer.ggml.model), but only byte-level BPE is supported",
              kind == "llama" ? "SentencePiece" : kind);
}

// Some converters write -1, in either signedness, for a token that the model lacks.
std::optional<Token> find_token(const Metadata& metadata, std::string_view role) {
  const std::string key = std::format("tokenizer.ggml.{}_token_id", role);
  const auto id = metadata.get<int64_t>(key, -1);
  if (id == -1 || id == UINT32_MAX) return std::nullopt;
  return metadata.get<Token>(key);
}

}  // namespace

int read_vocabulary_size(const Metadata& metadata) {
  require_byte_level(metadata);
  const size_t size = metadata.get<std::vector<std::string_view>>("tokenizer.ggml.tokens").size();
  if (size > kMaxWidth) throw Error("the vocabulary has {} tokens, but the limit is {}", size, kMaxWidth);
  return static_cast<int>(size);
}

Vocabulary read_vocabulary(const Metadata& metadata) {
  require_byte_level(metadata);
  Vocabulary vocabulary{.pre_tokenizer = metadata.get<std::string>("tokenizer.ggml.pre"),
                        .tokens = metadata.get<std::vector<std::string>>("tokenizer.ggml.tokens"),
                        .merges = metadata.get<std::vector<std::string>>("tokenizer.ggml.merges"),
                        .bos = find_token(metadata, "bos"),
                        .eos = find_token(metadata, "eos"),
                        .add_bos = metadata.find<bool>("tokenizer.ggml.add_bos_token")};
  for (const int32_t type : metadata.get<std::vector<int32_t>>("tokenizer.ggml.token_type")) {
    vocabulary.types.push_back(static_cast<TokenType>(type));
  }
  for (const char* role : {"eot", "eom", "fim_pad", "fim_rep", "fim_sep"}) {
    if (const std::optional<Token> token = find_token(metadata, role)) vocabulary.other_end_tokens.push_back(*token);
  }
  return vocabulary;
}

}  // namespace brasa
