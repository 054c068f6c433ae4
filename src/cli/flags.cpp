#include "cli/flags.h"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <charconv>
#include <cstdlib>
#include <optional>
#include <ranges>

#include "base/error.h"
#include "cli/typography.h"

namespace brasa {
namespace {

// Typography turns "--" into one long dash, and sometimes "-" too, so after one of those the count is unknown.
struct Name {
  std::string text;
  bool any_dashes = false;
};

Name name_of(const std::string& word) {
  Name name = {.text = with_plain_dashes(word), .any_dashes = !word.starts_with('-')};
  std::ranges::replace(name.text, '_', '-');
  return name;
}

std::string_view without_dashes(std::string_view name) {
  return name.substr(std::min(name.find_first_not_of('-'), name.size()));
}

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

std::optional<std::string> read_variable(std::string_view name) {
  const char* text = name.empty() ? nullptr : std::getenv(std::string(name).c_str());
  return text == nullptr ? std::nullopt : std::optional(boost::trim_copy(std::string(text)));
}

// Whether the variable is set to `wanted`, on or off.
bool is_switched(std::string_view name, bool wanted) {
  const std::string text = read_variable(name).value_or("");
  bool is_so = false;
  if (!text.empty()) apply([&](std::string_view value) { is_so = parse_switch(value) == wanted; }, name, text);
  return is_so;
}

void apply_variable(const Flag& flag) {
  constexpr std::string_view kPositive = "LLAMA_ARG_";
  constexpr std::string_view kNegative = "LLAMA_ARG_NO_";
  const std::string name(flag.variable);
  if (!flag.value.empty()) {
    if (const auto value = read_variable(name); value && !value->empty()) apply(flag.apply, name, *value);
  } else if (name.starts_with(kNegative)) {
    const std::string twin = boost::replace_first_copy(name, kNegative, kPositive);
    if (read_variable(name)) return apply(flag.apply, name, {});
    if (is_switched(twin, false)) apply(flag.apply, twin, {});
  } else if (is_switched(name, true)) {
    const bool is_overruled =
        name.starts_with(kPositive) && read_variable(boost::replace_first_copy(name, kPositive, kNegative));
    if (!is_overruled) apply(flag.apply, name, {});
  }
}

// Its first name, and after a short one the first long one.
std::string main_names(const Flag& flag) {
  const std::vector<std::string> names = parse_list(flag.names);
  const auto long_name = std::ranges::find_if(names, [](const std::string& name) { return name.starts_with("--"); });
  return long_name == names.begin() || long_name == names.end() ? names.front() : names.front() + ", " + *long_name;
}

template <class Number>
bool parse_whole(std::string_view text, Number& number) {
  const std::string plain = with_plain_dashes(text);
  const auto [end, error] = std::from_chars(plain.data(), plain.data() + plain.size(), number);
  return error == std::errc() && end == plain.data() + plain.size();
}

}  // namespace

std::vector<std::string> parse_flags(std::span<const FlagGroup> groups, std::span<const std::string> pasted) {
  for (const FlagGroup& group : groups) {
    for (const Flag& flag : group.flags) {
      if (!flag.variable.empty() && &find_flag(groups, parse_list(flag.names).back()) == &flag) apply_variable(flag);
    }
  }
  const std::vector<std::string> words = undo_typography(pasted);
  std::vector<std::string> others;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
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
      apply(flag.apply, name, words[i]);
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
      text += std::format("  {:<32} {}\n", std::format("{} {}", main_names(flag), flag.value), flag.help);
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

std::optional<bool> parse_switch_or_auto(std::string_view value) {
  const std::string word = boost::to_lower_copy(with_plain_dashes(value));
  return word == "auto" || word == "-1" ? std::nullopt : std::optional(parse_switch(value));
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
