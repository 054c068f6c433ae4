#include "cli/flags.h"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <charconv>
#include <cstdlib>
#include <ranges>

#include "base/error.h"

namespace brasa {
namespace {

// Typography turns "--" into one long dash, and sometimes "-" too, so after one of those the count is unknown.
struct Name {
  std::string text;
  bool any_dashes = false;
};

Name name_of(std::string word) {
  Name name = {.any_dashes = !word.starts_with('-')};
  for (const char* dash : {"\u2010", "\u2011", "\u2012", "\u2013", "\u2014", "\u2015", "\u2212"}) {
    boost::replace_all(word, dash, "-");
  }
  std::ranges::replace(word, '_', '-');
  name.text = std::move(word);
  return name;
}

std::string_view without_dashes(std::string_view name) {
  return name.substr(std::min(name.find_first_not_of('-'), name.size()));
}

bool is_flag(const std::string& word) { return !word.starts_with('_') && name_of(word).text.starts_with('-'); }

const Flag& find_flag(std::span<const FlagGroup> groups, const std::string& word) {
  const Name name = name_of(word);
  for (const FlagGroup& group : groups) {
    for (const Flag& flag : group.flags) {
      for (const std::string& own : parse_list(flag.names)) {
        if (name.any_dashes ? without_dashes(own) == without_dashes(name.text) : own == name.text) return flag;
      }
    }
  }
  throw Error("unknown flag {}; see --help", word);
}

void apply(const Flag::Apply& action, std::string_view name, std::string_view value) {
  try {
    action(value);
  } catch (const Error& error) {
    throw Error("{}: {}", name, error.what());
  }
}

void apply_variable(const Flag& flag) {
  const char* text = flag.variable.empty() ? nullptr : std::getenv(std::string(flag.variable).c_str());
  if (text == nullptr) return;
  const std::string value = boost::trim_copy(std::string(text));
  if (value.empty()) return;
  if (!flag.value.empty()) return apply(flag.apply, flag.variable, value);
  apply([&](std::string_view on) { parse_switch(on) ? flag.apply({}) : void(); }, flag.variable, value);
}

template <class Number>
bool parse_whole(std::string_view text, Number& number) {
  const std::string plain = boost::replace_first_copy(std::string(text), "\u2212", "-");
  const auto [end, error] = std::from_chars(plain.data(), plain.data() + plain.size(), number);
  return error == std::errc() && end == plain.data() + plain.size();
}

}  // namespace

std::vector<std::string> parse_flags(std::span<const FlagGroup> groups, std::span<const std::string> words) {
  for (const FlagGroup& group : groups) std::ranges::for_each(group.flags, apply_variable);
  std::vector<std::string> others;
  for (size_t i = 0; i < words.size(); ++i) {
    // A script saved with CRLF leaves a carriage return on its last word.
    const auto word_at = [&](size_t index) {
      return boost::trim_right_copy_if(words[index], [](char c) { return c == '\r'; });
    };
    const std::string word = word_at(i);
    if (!is_flag(word)) {
      if (!boost::trim_copy(word).empty()) others.push_back(word);
      continue;
    }
    const size_t equals = word.find('=');
    const std::string name = word.substr(0, equals);
    const Flag& flag = find_flag(groups, name);
    const bool optional = flag.value.starts_with('[');
    if (equals != std::string::npos) {
      if (flag.value.empty()) throw Error("{} takes no value", name);
      apply(flag.apply, name, word.substr(equals + 1));
    } else if (flag.value.empty() || (optional && (i + 1 == words.size() || is_flag(words[i + 1])))) {
      apply(flag.apply, name, {});
    } else if (++i < words.size()) {
      apply(flag.apply, name, word_at(i));
    } else {
      throw Error("{} needs a value", name);
    }
  }
  return others;
}

std::string describe_flags(std::span<const FlagGroup> groups) {
  std::string text;
  for (const FlagGroup& group : groups) {
    if (!group.title.empty()) text += std::format("\n{}:\n", group.title);
    for (const Flag& flag : group.flags) {
      if (flag.help.empty()) continue;
      const std::string names = boost::replace_all_copy(std::string(flag.names), ",", ", ");
      text += std::format("  {:<34} {}\n", std::format("{} {}", names, flag.value), flag.help);
    }
  }
  return text;
}

int64_t parse_integer(std::string_view value, int64_t lowest, int64_t highest) {
  int64_t number = 0;
  if (parse_whole(value, number) && number >= lowest && number <= highest) return number;
  throw Error("'{}' is not a whole number from {} to {}", value, lowest, highest);
}

double parse_number(std::string_view value) {
  double number = 0;
  if (parse_whole(value, number)) return number;
  throw Error("'{}' is not a number", value);
}

bool parse_switch(std::string_view value) {
  const std::string word = boost::to_lower_copy(std::string(value));
  if (word == "on" || word == "enabled" || word == "true" || word == "1") return true;
  if (word == "off" || word == "disabled" || word == "false" || word == "0") return false;
  throw Error("'{}' is neither on nor off", value);
}

std::vector<std::string> parse_list(std::string_view value) {
  std::vector<std::string> items;
  for (const auto part : std::views::split(value, ',')) {
    std::string item = boost::trim_copy(std::string(part.begin(), part.end()));
    if (!item.empty()) items.push_back(std::move(item));
  }
  return items;
}

}  // namespace brasa
