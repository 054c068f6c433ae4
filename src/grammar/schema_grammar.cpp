#include "grammar/schema_grammar.h"

#include <algorithm>
#include <climits>
#include <map>

#include "base/error.h"
#include "grammar/strings.h"

namespace brasa {
namespace {

constexpr std::string_view kQuote = R"("\"")";

class SchemaWriter {
 public:
  Ebnf finish(std::string_view root) {
    // Subschemas wait in a queue, because references can chain them further than the stack reaches.
    while (!waiting_.empty()) {
      const Schema* schema = waiting_.back();
      waiting_.pop_back();
      ebnf_.define(names_.at(schema), alternation(alternatives(*schema, Spelling::kJson)));
    }
    ebnf_.define("root", root);
    return std::move(ebnf_);
  }

  std::string value(const Schema* schema) {
    const auto [entry, is_new] = names_.try_emplace(schema->is_any ? &kAnySchema : schema);
    if (is_new) {
      entry->second = ebnf_.declare();
      waiting_.push_back(entry->first);
    }
    return entry->second;
  }

  std::vector<std::string> alternatives(const Schema& schema, Spelling spelling) {
    if (schema.is_any) {
      return alternatives({.constants = {nullptr, true, false},
                           .numbers = {NumberRange()},
                           .strings = {StringSchema()},
                           .arrays = {{.rest = &kAnySchema}},
                           .objects = {{.others = &kAnySchema}}},
                          spelling);
    }
    std::vector<std::string> all;
    for (const Json& constant : schema.constants) {
      const bool is_raw = spelling == Spelling::kRaw;
      all.push_back(literal(is_raw && constant.is_string() ? constant.get<std::string>() : constant.dump()));
      if (is_raw && constant.is_null()) all.push_back(literal("None"));
      if (is_raw && constant.is_boolean()) all.push_back(literal(constant == true ? "True" : "False"));
    }
    for (const NumberRange& range : schema.numbers) {
      if (const auto number = write_number(ebnf_, range)) all.push_back(*number);
    }
    for (const StringSchema& string : schema.strings) {
      all.push_back(spelling == Spelling::kRaw ? content(string, spelling) : quoted(content(string, spelling)));
    }
    for (const ArraySchema& array : schema.arrays) all.push_back(bracketed('[', items(array), ']'));
    for (const ObjectSchema& object : schema.objects) all.push_back(bracketed('{', members(object), '}'));
    // Only a schema that needs itself, and has then failed for another reason, gets here with none.
    if (all.empty()) throw Error("no value satisfies a recursive part of the schema");
    return all;
  }

 private:
  static std::string quoted(std::string_view content) { return std::format("{0} {1} {0}", kQuote, content); }

  std::string space() { return ebnf_.repeat(R"([\u0020\n\t])", {.most = kMostWhitespace}); }
  std::string comma() { return R"("," )" + space(); }
  std::string bracketed(char open, const std::string& content, char close) {
    return std::format(R"("{}" {} {} "{}")", open, space(), content, close);
  }

  std::string content(const StringSchema& string, Spelling spelling) {
    if (!string.pattern.empty()) return write_pattern(ebnf_, string.pattern, spelling).expression;
    if (!string.is_plain() || spelling == Spelling::kRaw) {
      return write_characters(ebnf_, CharacterSet().complement(), string.length, spelling);
    }
    if (plain_content_.empty()) plain_content_ = write_characters(ebnf_, CharacterSet().complement(), {}, spelling);
    return plain_content_;
  }

  // Built from the last item backwards. Each item takes the whitespace after it, so that no two runs of it meet.
  std::string items(const ArraySchema& array) {
    const auto [least, most] = array.count;
    const int listed = std::min(std::max(static_cast<int>(array.prefix.size()), 1), most.value_or(INT_MAX));
    std::string tail(kNothing);
    if (most != listed) {
      const Count more{.least = std::max(least - listed, 0), .most = most ? std::optional(*most - listed) : most};
      tail = ebnf_.repeat(std::format("{} {} {}", comma(), value(array.rest), space()), more);
    }
    for (int index = listed; index-- > 0;) {
      tail = std::format("{} {} {} {}", index > 0 ? comma() : "", value(array.item(index)), space(), tail);
      tail = index < least ? ebnf_.rule(tail) : ebnf_.repeat(tail, {.most = 1});
    }
    return tail;
  }

  std::string member(std::string_view key, const Schema* schema) {
    return ebnf_.rule(std::format(R"({0} {1} ":" {1} {2} {1})", key, space(), value(schema)));
  }

  // Built backwards too: `first` is the members from here on if none has been written yet, and `later` if one has.
  std::string members(const ObjectSchema& object) {
    std::string first(kNothing);
    std::string later(kNothing);
    if (object.others != nullptr) {
      const std::string other = member(other_key(object), object.others);
      later = ebnf_.repeat(comma() + " " + other, {});
      first = ebnf_.repeat(other + " " + later, {.most = 1});
    }
    for (size_t index = object.properties.size(); index-- > 0;) {
      const auto& [name, schema, is_required] = object.properties[index];
      if (!is_required && schema->is_unsatisfiable()) continue;
      const std::string present = std::format("{} {}", member(literal(Json(name).dump()), schema), later);
      first = is_required ? present : ebnf_.either({present, first});
      const std::string after_comma = std::format("{} {}", comma(), present);
      later = is_required ? ebnf_.rule(after_comma) : ebnf_.either({after_comma, later});
    }
    return first;
  }

  // A key that is none of the properties' names: it parts from their trie, or ends where none of them does.
  std::string other_key(const ObjectSchema& object) {
    if (object.properties.empty()) return quoted(content({}, Spelling::kJson));
    struct Node {
      std::string rule;
      std::map<char32_t, size_t> children;
      bool is_name = false;
    };
    std::vector<Node> trie = {{.rule = ebnf_.declare()}};
    for (const auto& property : object.properties) {
      size_t node = 0;
      for (Scanner name(property.name); !name.rest().empty();) {
        node = trie[node].children.try_emplace(name.take_character(), trie.size()).first->second;
        if (node == trie.size()) trie.push_back({.rule = ebnf_.declare()});
      }
      trie[node].is_name = true;
    }
    const auto one = [&](const CharacterSet& set) { return write_characters(ebnf_, set, exactly(1), Spelling::kJson); };
    for (const Node& node : trie) {
      std::vector<std::string> ways;
      std::vector<CharacterSet::Range> taken = {{.first = 0, .last = 0x1F}};
      for (const auto& [character, child] : node.children) {
        taken.push_back({.first = character, .last = character});
        if (character >= ' ') ways.push_back(one({taken.back()}) + " " + trie[child].rule);
      }
      ways.push_back(one(CharacterSet(taken).complement()) + " " + content({}, Spelling::kJson));
      if (!node.is_name) ways.emplace_back(kNothing);
      ebnf_.define(node.rule, alternation(ways));
    }
    return quoted(trie.front().rule);
  }

  Ebnf ebnf_;
  std::map<const Schema*, std::string> names_;
  std::vector<const Schema*> waiting_;
  std::string plain_content_;
};

}  // namespace

Ebnf json_grammar(const Schema& schema) {
  SchemaWriter writer;
  return writer.finish(writer.value(&schema));
}

Ebnf xml_value_grammar(const Schema& schema, std::string_view end) {
  SchemaWriter writer;
  return writer.finish(std::format("({}) {}", alternation(writer.alternatives(schema, Spelling::kRaw)), literal(end)));
}

}  // namespace brasa
