#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "grammar/characters.h"

namespace brasa {

// How deeply groups may nest in a grammar or a pattern.
inline constexpr int kDeepestGroup = 64;
inline constexpr std::string_view kNothing = R"("")";

struct Count {
  bool contains(size_t count) const { return count >= least && (!most || count <= *most); }

  int least = 0;
  std::optional<int> most;
};

inline Count exactly(int count) { return {.least = count, .most = count}; }

// Reads `*`, `+`, `?` or a count in braces, if one comes next. Throws an Error if it is malformed or too large.
std::optional<Count> take_quantifier(Scanner& scanner);

// Writes a grammar in XGrammar's notation, which is all that XGrammar is ever given: clients' text reaches it only as
// literals. An expression is a string, and expressions joined by spaces are a sequence.
//
// Compiling takes time in proportion to size(), so any function throws an Error when that passes a limit.
class Ebnf {
 public:
  // These return a rule's name. Equal bodies share a rule.
  std::string rule(const std::string& body);
  std::string either(const std::vector<std::string>& alternatives);
  std::string repeat(const std::string& expression, Count count);
  // For recursion: a name now, and its body later.
  std::string declare();
  void define(std::string_view name, std::string_view body);

  // Characters, plus what counted repetitions unroll to.
  size_t size() const { return text_.size() + unrolled_; }
  const std::string& text() const { return text_; }

 private:
  std::string text_;
  std::unordered_map<std::string, std::string> names_;  // by body
  int declared_ = 0;
  size_t unrolled_ = 0;
};

std::string literal(std::string_view text);
// One character of the set. Throws an Error if it has none.
std::string one_of(const CharacterSet& set);
// The alternatives as a rule's body.
std::string alternation(const std::vector<std::string>& alternatives);

}  // namespace brasa
