#pragma once

#include <algorithm>
#include <string>

#include "base/json.h"
#include "tokenizer/pre_tokenizer.h"
#include "tokenizer/vocabulary.h"

namespace brasa {

// The tokens and merges of a tokenizer.json, which does not say what BOS and EOS are.
inline Vocabulary read_tokenizer_json(const nlohmann::json& description) {
  Vocabulary vocabulary{.pre_tokenizer = name_pre_tokenizer(Json::parse(description.at("pre_tokenizer").dump()))};
  const auto put = [&](size_t token, const std::string& spelling, TokenType type) {
    vocabulary.tokens.resize(std::max(vocabulary.tokens.size(), token + 1));
    vocabulary.types.resize(vocabulary.tokens.size(), TokenType::kUnused);
    vocabulary.tokens[token] = spelling;
    vocabulary.types[token] = type;
  };
  const auto& model = description.at("model");
  for (const auto& [spelling, token] : model.at("vocab").items()) put(token, spelling, TokenType::kNormal);
  for (const auto& added : description.at("added_tokens")) {
    put(added.at("id"), added.at("content"), added.at("special") ? TokenType::kControl : TokenType::kUserDefined);
  }
  model.at("merges").get_to(vocabulary.merges);
  return vocabulary;
}

}  // namespace brasa
