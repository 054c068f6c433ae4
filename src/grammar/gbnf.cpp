#include "grammar/gbnf.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/printable.h"

namespace brasa {
namespace {

constexpr size_t kLongestSource = 1 << 20;

bool is_name_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '-' || c == '_'; }

void skip_space(Scanner& scanner) {
  while (true) {
    scanner.take_while([](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; });
    if (!scanner.skip("#")) return;
    scanner.take_while([](char c) { return c != '\r' && c != '\n'; });
  }
}

class GbnfReader {
 public:
  GbnfReader(std::string_view source, const Tokenizer& tokenizer)
      : source_(source), scanner_(source), tokenizer_(tokenizer) {}

  Ebnf read() {
    try {
      scanner_.skip("\xEF\xBB\xBF");
      for (skip_space(scanner_); !scanner_.rest().empty();) read_rule();
    } catch (const Error& error) {
      const std::string_view done = source_.substr(0, source_.size() - scanner_.rest().size());
      throw Error("line {}: {}", std::ranges::count(done, '\n') + 1, error.what());
    }
    ebnf_.define("root", find_rule("root").name);
    for (const auto& [name, rule] : rules_) {
      if (rule.body.empty()) throw Error("the rule '{}' is not defined", printable(name));
      ebnf_.define(rule.name, rule.body);
    }
    return std::move(ebnf_);
  }

 private:
  struct Rule {
    std::string name;  // in the translation
    std::string body;
  };

  Rule& find_rule(std::string_view name) {
    const auto [entry, is_new] = rules_.try_emplace(name);
    if (is_new) entry->second.name = ebnf_.declare();
    return entry->second;
  }

  // A second definition replaces the first, as in llama.cpp.
  void read_rule() {
    const std::string_view name = scanner_.take_while(is_name_character);
    if (name.empty()) throw Error("expected a rule's name");
    skip_space(scanner_);
    scanner_.expect("::=");
    find_rule(name).body = read_alternatives(0);
  }

  std::string read_alternatives(int depth) {
    if (depth > kDeepestGroup) throw Error("groups nest more than {} deep", kDeepestGroup);
    std::vector<std::string> alternatives = {read_sequence(depth)};
    while (scanner_.skip("|")) alternatives.push_back(read_sequence(depth));
    return alternation(alternatives);
  }

  bool sequence_ends() const {
    Scanner ahead = scanner_;
    if (ahead.rest().empty() || ahead.skip("|") || ahead.skip(")")) return true;
    ahead.take_while(is_name_character);
    skip_space(ahead);
    return ahead.skip("::=");
  }

  std::string read_sequence(int depth) {
    std::string sequence;
    for (skip_space(scanner_); !sequence_ends();) {
      std::string element = read_element(depth);
      skip_space(scanner_);
      for (int stacked = 0; const std::optional<Count> count = take_quantifier(scanner_); ++stacked) {
        if (stacked == kDeepestGroup) throw Error("repetitions nest more than {} deep", kDeepestGroup);
        element = ebnf_.repeat(element, *count);
        skip_space(scanner_);
      }
      sequence.append(sequence.empty() ? "" : " ").append(element);
    }
    return sequence.empty() ? std::string(kNothing) : sequence;
  }

  std::string read_element(int depth) {
    if (scanner_.skip("\"")) {
      std::string text;
      while (!scanner_.skip("\"")) text += to_utf8(read_character());
      return literal(text);
    }
    if (scanner_.skip("(")) {
      const std::string group = read_alternatives(depth + 1);
      scanner_.expect(")");
      return ebnf_.rule(group);
    }
    if (scanner_.skip("[")) return one_of(read_class());
    if (scanner_.skip(".")) return one_of(CharacterSet().complement());
    if (scanner_.skip("<")) return literal(read_token());
    if (scanner_.skip("!")) throw Error("a negated token, '!<...>', cannot be enforced");
    const std::string_view name = scanner_.take_while(is_name_character);
    if (name.empty()) throw Error("unexpected '{}'", printable(to_utf8(scanner_.take_character())));
    return find_rule(name).name;
  }

  CharacterSet read_class() {
    const bool is_negated = scanner_.skip("^");
    std::vector<CharacterSet::Range> ranges;
    while (!scanner_.skip("]")) {
      const char32_t first = read_character();
      const bool is_range = !scanner_.rest().starts_with("-]") && scanner_.skip("-");
      ranges.push_back({.first = first, .last = is_range ? read_character() : first});
    }
    const CharacterSet set(std::move(ranges));
    return is_negated ? set.complement() : set;
  }

  char32_t read_character() {
    if (!scanner_.skip("\\")) return scanner_.take_character();
    if (const std::optional<char32_t> character = scanner_.take_escape()) return *character;
    if (scanner_.skip("U")) return scanner_.take_hexadecimal(8);
    throw Error("unknown escape '\\{}'", printable(to_utf8(scanner_.take_character())));
  }

  // <[id]> or <text>, after the first bracket.
  std::string_view read_token() {
    std::optional<Token> token;
    const std::string_view name = Scanner(scanner_).take_while([](char c) { return c != '>'; });
    if (scanner_.skip("[")) {
      token = scanner_.take_number();
      scanner_.expect("]");
    } else {
      token = tokenizer_.find(std::format("<{}>", name));
      scanner_.skip(name);
    }
    scanner_.expect(">");
    if (!token) throw Error("<{}> is not a token", printable(name));
    if (tokenizer_.type(*token) == TokenType::kControl) {
      throw Error("the control token <{}> cannot be enforced", printable(name));
    }
    return tokenizer_.piece(*token);
  }

  std::string_view source_;
  Scanner scanner_;
  const Tokenizer& tokenizer_;
  Ebnf ebnf_;
  std::map<std::string_view, Rule> rules_;
};

}  // namespace

Ebnf read_gbnf(std::string_view source, const Tokenizer& tokenizer) {
  if (source.size() > kLongestSource) throw Error("it is longer than {} bytes", kLongestSource);
  return GbnfReader(source, tokenizer).read();
}

}  // namespace brasa
