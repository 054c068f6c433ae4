#include "grammar/ebnf.h"

#include <algorithm>

#include "base/error.h"
#include "base/printable.h"

namespace brasa {
namespace {

constexpr size_t kLargestGrammar = 256 << 10;
constexpr int kMostRepetitions = 2000;  // as in llama.cpp
// XGrammar unrolls a repetition into a rule for each count. Above 128 it counts instead, but then keeps 128 parses
// alive at every byte, so longer ones are given to it as repetitions of blocks of this many.
constexpr int kBlock = 64;
constexpr int kSizeOfRepetition = 8;

}  // namespace

std::optional<Count> take_quantifier(Scanner& scanner) {
  if (scanner.skip("*")) return Count{};
  if (scanner.skip("+")) return Count{.least = 1};
  if (scanner.skip("?")) return Count{.most = 1};
  if (!scanner.skip("{")) return std::nullopt;
  const auto take_number = [&] {
    const auto is_blank = [](char c) { return c == ' '; };
    scanner.take_while(is_blank);
    const std::optional<int> number = scanner.take_number();
    scanner.take_while(is_blank);
    if (number > kMostRepetitions) throw Error("a repetition count is above {}", kMostRepetitions);
    return number;
  };
  const std::optional<int> least = take_number();
  const Count count{.least = least.value_or(0), .most = scanner.skip(",") ? take_number() : least};
  scanner.expect("}");
  if ((!least && !count.most) || !count.contains(count.least)) throw Error("a repetition count is malformed");
  return count;
}

std::string Ebnf::rule(const std::string& body) {
  const auto [entry, is_new] = names_.try_emplace(body);
  if (is_new) define(entry->second = declare(), body);
  return entry->second;
}

std::string Ebnf::either(const std::vector<std::string>& alternatives) { return rule(alternation(alternatives)); }

std::string Ebnf::repeat(const std::string& expression, Count count) {
  if (count.most == 0) return std::string(kNothing);
  if (count.least == 1 && count.most == 1) return rule(expression);
  // A character class stays where it is, as XGrammar has faster ways to repeat one.
  const bool is_class = expression.starts_with('[') && expression.find(' ') == std::string::npos;
  std::string body = is_class ? expression : rule(expression);
  if (count.least == 0 && count.most.value_or(1) == 1) return rule(body + (count.most ? "?" : "*"));
  if (count.least > 0 && count.least != count.most) {
    const Count more{.most = count.most ? std::optional(*count.most - count.least) : std::nullopt};
    return rule(repeat(expression, exactly(count.least)) + " " + repeat(expression, more));
  }
  const int most = count.most.value_or(0);
  if (most > kBlock) {
    const std::string block = repeat(expression, exactly(kBlock));
    const std::string blocks = repeat(block, exactly(most / kBlock));
    if (count.least > 0) return rule(blocks + " " + repeat(expression, exactly(most % kBlock)));
    return either({repeat(block, {.most = (most / kBlock) - 1}) + " " + repeat(expression, {.most = kBlock - 1}),
                   blocks + " " + repeat(expression, {.most = most % kBlock})});
  }
  body += std::format("{{{},{}}}", count.least, most);
  if (!names_.contains(body)) unrolled_ += kSizeOfRepetition * most;
  return rule(body);
}

std::string Ebnf::declare() { return std::format("r{}", declared_++); }

void Ebnf::define(std::string_view name, std::string_view body) {
  text_ += std::format("{} ::= {}\n", name, body);
  if (size() > kLargestGrammar) throw Error("the grammar is too large");
}

std::string literal(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    result += is_control(c) || c == '"' || c == '\\' ? std::format("\\u{:04X}", int{c}) : std::string(1, c);
  }
  return result + '"';
}

std::string one_of(const CharacterSet& set) {
  const auto spell = [](uint32_t c) {
    if (c < 128 && std::isalnum(static_cast<int>(c)) != 0) return std::string(1, static_cast<char>(c));
    return c <= 0xFFFF ? std::format("\\u{:04X}", c) : std::format("\\U{:08X}", c);
  };
  const CharacterSet encodable = set.without({{.first = 0xD800, .last = 0xDFFF}});
  if (encodable.ranges().empty()) throw Error("a character class is empty");
  std::string result = "[";
  for (const auto [first, last] : encodable.ranges()) {
    result += first == last ? spell(first) : spell(first) + "-" + spell(last);
  }
  return result + "]";
}

std::string alternation(const std::vector<std::string>& alternatives) {
  std::string body;
  for (const std::string& alternative : alternatives) body.append(body.empty() ? "" : " | ").append(alternative);
  return body;
}

}  // namespace brasa
