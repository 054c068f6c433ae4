// Reads a tokenizer.json and a list of texts, as one JSON object on standard input. Prints the pre-tokenizer's name and
// each text's tokens, with and without control tokens.
#include <iostream>

#include "base/json.h"
#include "tokenizer/pre_tokenizer.h"
#include "tokenizer/tokenizer.h"

namespace brasa {
namespace {

Vocabulary read_vocabulary(const nlohmann::json& description) {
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

}  // namespace
}  // namespace brasa

int main() try {
  std::ios::sync_with_stdio(false);
  const auto request = nlohmann::json::parse(std::cin);
  const brasa::Vocabulary vocabulary = brasa::read_vocabulary(request.at("tokenizer"));
  const brasa::Tokenizer tokenizer(vocabulary);
  nlohmann::json reply = {{"pre_tokenizer", vocabulary.pre_tokenizer}};
  for (const std::string text : request.at("texts")) {
    reply["special"].push_back(tokenizer.encode(text, true));
    reply["plain"].push_back(tokenizer.encode(text, false));
  }
  std::cout << reply;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
