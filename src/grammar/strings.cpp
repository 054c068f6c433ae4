#include "grammar/strings.h"

#include <algorithm>
#include <climits>

#include "base/error.h"

namespace brasa {
namespace {

// What follows the backslash. Surrogates come only in pairs, as no parser takes one alone.
constexpr std::string_view kAnyEscape =
    R"(["\\/bfnrt] | "u" ([0-9a-cefA-CEF] [0-9a-fA-F] | [dD] [0-7] | )"
    R"([dD] [89abAB] [0-9a-fA-F] [0-9a-fA-F] "\\u" [dD] [c-fC-F]) [0-9a-fA-F] [0-9a-fA-F])";

CharacterSet single(char32_t character) { return {{.first = character, .last = character}}; }

// The ways to write one character of the set in a JSON string.
std::vector<std::string> json_spellings(Ebnf& ebnf, const CharacterSet& set) {
  std::vector<std::string> spellings;
  const CharacterSet plain = set.without({{.first = 0, .last = 0x1F}}).without(single('"')).without(single('\\'));
  if (!plain.ranges().empty()) spellings.push_back(one_of(plain));
  if (set.complement().ranges().empty()) {
    spellings.push_back(literal("\\") + " " + ebnf.rule(std::string(kAnyEscape)));
    return spellings;
  }
  constexpr std::string_view kEscaped = "\"\\\b\f\n\r\t";
  for (size_t i = 0; i < kEscaped.size(); ++i) {
    if (set.contains(kEscaped[i])) spellings.push_back(literal(std::string{'\\', "\"\\bfnrt"[i]}));
  }
  if (spellings.empty()) throw Error("a character class holds only control characters");
  return spellings;
}

// Lengths saturate, which is safe: no limit in a schema is as high.
int clamped(int64_t length) { return static_cast<int>(std::min<int64_t>(length, INT_MAX)); }

Count combine(Count a, Count b, auto operation) {
  Count result{.least = clamped(operation(int64_t{a.least}, b.least))};
  if (a.most && b.most) result.most = clamped(operation(int64_t{*a.most}, *b.most));
  return result;
}

class RegexReader {
 public:
  RegexReader(Ebnf& ebnf, std::string_view regex, Spelling spelling)
      : ebnf_(ebnf), scanner_(regex), spelling_(spelling) {}

  Pattern read() {
    Pattern pattern = read_alternatives(0);
    if (!scanner_.rest().empty()) throw Error("unexpected ')'");
    return pattern;
  }

 private:
  Pattern read_alternatives(int depth) {
    if (depth > kDeepestGroup) throw Error("groups nest more than {} deep", kDeepestGroup);
    std::vector<std::string> alternatives;
    Count length;
    do {
      const auto [expression, own] = read_sequence(depth);
      if (alternatives.empty()) length = own;
      length.least = std::min(length.least, own.least);
      length.most = length.most && own.most ? std::max(length.most, own.most) : std::nullopt;
      alternatives.push_back(expression);
    } while (scanner_.skip("|"));
    return {.expression = ebnf_.either(alternatives), .length = length};
  }

  bool sequence_ends() const { return scanner_.rest().substr(0, 1).find_first_not_of("|)$") != 0; }

  Pattern read_sequence(int depth) {
    Pattern sequence{.expression = std::string(kNothing), .length = {.most = 0}};
    const auto append = [&](const Pattern& term) {
      sequence.expression += " " + term.expression;
      sequence.length = combine(sequence.length, term.length, std::plus());
    };
    if (depth == 0 && !scanner_.skip("^")) append(characters(CharacterSet().complement(), {}));
    while (!sequence_ends()) append(read_term(depth));
    if (depth == 0 && !scanner_.skip("$")) append(characters(CharacterSet().complement(), {}));
    if (scanner_.rest().starts_with('$') || !sequence_ends()) throw Error("'$' is not at the end");
    return sequence;
  }

  Pattern characters(const CharacterSet& set, Count count) {
    return {.expression = write_characters(ebnf_, set, count, spelling_), .length = count};
  }

  Count read_quantifier() {
    const std::optional<Count> count = take_quantifier(scanner_);
    if (count) scanner_.skip("?");  // laziness changes where a match ends, not whether there is one
    return count.value_or(exactly(1));
  }

  Pattern read_term(int depth) {
    if (!scanner_.skip("(")) {
      const CharacterSet set = read_atom();
      return characters(set, read_quantifier());
    }
    if (scanner_.skip("?") && !scanner_.skip(":")) {
      scanner_.skip("P");
      const auto is_letter = [](char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; };
      if (!scanner_.skip("<") || scanner_.take_while(is_letter).empty()) throw Error("it has a lookaround or a flag");
      scanner_.expect(">");
    }
    const Pattern group = read_alternatives(depth + 1);
    scanner_.expect(")");
    const Count count = read_quantifier();
    return {.expression = ebnf_.repeat(group.expression, count),
            .length = combine(group.length, count, std::multiplies())};
  }

  CharacterSet read_atom() {
    if (scanner_.skip("[")) return read_class();
    if (scanner_.skip(".")) {
      return CharacterSet{{.first = 0x2028, .last = 0x2029}}.complement().without(single('\n')).without(single('\r'));
    }
    if (std::string_view("^*+?").find(scanner_.rest().front()) != std::string_view::npos) {
      throw Error("unexpected '{}'", scanner_.rest().front());
    }
    return read_member();
  }

  CharacterSet read_class() {
    const bool is_negated = scanner_.skip("^");
    std::vector<CharacterSet::Range> ranges;
    while (!scanner_.skip("]")) {
      const std::vector<CharacterSet::Range> member = read_member().ranges();
      ranges.insert(ranges.end(), member.begin(), member.end());
      if (member.front().first == member.back().last && !scanner_.rest().starts_with("-]") && scanner_.skip("-")) {
        const std::vector<CharacterSet::Range> end = read_member().ranges();
        if (end.front().first != end.back().last) throw Error("a range ends in a class");
        ranges.back().last = end.back().last;
      }
    }
    const CharacterSet set(std::move(ranges));
    return is_negated ? set.complement() : set;
  }

  CharacterSet read_member() {
    if (!scanner_.skip("\\")) return single(scanner_.take_character());
    if (const std::optional<char32_t> character = scanner_.take_escape()) return single(*character);
    // NOLINTBEGIN(modernize-use-designated-initializers): ranges
    static const CharacterSet kDigits = {{'0', '9'}};
    static const CharacterSet kWord = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    static const CharacterSet kSpace = {{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680},
                                        {0x2000, 0x200A}, {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F},
                                        {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};
    // NOLINTEND(modernize-use-designated-initializers)
    const char32_t letter = scanner_.take_character();
    for (const auto& [name, set] : {std::pair(U'd', &kDigits), std::pair(U'w', &kWord), std::pair(U's', &kSpace)}) {
      if (letter == name) return *set;
      if (letter == name - U'a' + U'A') return set->complement();
    }
    if (letter == '0') return single(0);
    throw Error("it has '\\{}'", to_utf8(letter));
  }

  Ebnf& ebnf_;
  Scanner scanner_;
  Spelling spelling_;
};

}  // namespace

std::string write_characters(Ebnf& ebnf, const CharacterSet& set, Count count, Spelling spelling) {
  std::vector<std::string> spellings =
      spelling == Spelling::kJson ? json_spellings(ebnf, set) : std::vector{one_of(set)};
  std::string character = spellings.size() == 1 ? spellings.front() : ebnf.either(spellings);
  if (count.least == 1 && count.most == 1) return character;
  if (spellings.size() == 1 || count.most) return ebnf.repeat(character, count);
  // XGrammar remembers its verdict on a token only if the token stays within a rule, so this one loops by itself.
  const std::string loop = ebnf.declare();
  for (std::string& alternative : spellings) alternative += " " + loop;
  spellings.emplace_back(kNothing);
  ebnf.define(loop, alternation(spellings));
  return count.least == 0 ? loop : ebnf.repeat(character, exactly(count.least)) + " " + loop;
}

Pattern write_pattern(Ebnf& ebnf, std::string_view regex, Spelling spelling) {
  constexpr size_t kLongestPattern = 4096;
  if (regex.size() > kLongestPattern) throw Error("it is longer than {} bytes", kLongestPattern);
  return RegexReader(ebnf, regex, spelling).read();
}

}  // namespace brasa
