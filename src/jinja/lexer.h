#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace brasa::jinja {

// A token of the template language. (`Token` is the model's.)
struct Lexeme {
  enum class Kind { kText, kName, kString, kInteger, kFloat, kSymbol, kEnd };

  Kind kind = Kind::kEnd;
  std::string text;  // a string's without its escapes, a number's without underscores; {{ }} {% %} are symbols
  int line = 0;
};

// Drops comments and applies whitespace control. The last lexeme is kEnd.
std::vector<Lexeme> lex(std::string_view source);

[[noreturn]] void fail_at(int line, std::string_view message);

}  // namespace brasa::jinja
