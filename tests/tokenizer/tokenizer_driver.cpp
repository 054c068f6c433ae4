// Reads a tokenizer.json and a list of texts, as one JSON object on standard input. Prints the pre-tokenizer's name and
// each text's tokens, with and without control tokens.
#include <iostream>

#include "base/json.h"
#include "tokenizer/tokenizer.h"
#include "tokenizer/tokenizer_json.h"

int main() try {
  std::ios::sync_with_stdio(false);
  const auto request = nlohmann::json::parse(std::cin);
  const brasa::Vocabulary vocabulary = brasa::read_tokenizer_json(request.at("tokenizer"));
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
