#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// llama-server's command-line syntax, which general parsers cannot read: -n, -np and -ngl are three flags, a value is
// the next word even if it starts with a dash, and variables of the environment stand in for flags.
namespace brasa {

struct Flag {
  using Apply = std::function<void(std::string_view value)>;

  // Tables of flags read best as rows, in the order of the members.
  Flag(std::string_view flag_names, std::string_view value_name, std::string_view variable_name,
       std::string_view help_text, Apply action)
      : names(flag_names), value(value_name), variable(variable_name), help(help_text), apply(std::move(action)) {}

  std::string_view names;     // "-c,--ctx-size"
  std::string_view value;     // its name in the help, such as "N"; empty for a switch; "[on|off]" if it may be left out
  std::string_view variable;  // "LLAMA_ARG_CTX_SIZE"; may be empty
  std::string_view help;      // when empty, the flag is not listed
  // Throws an Error that says what the value should be.
  Apply apply;
};

struct FlagGroup {
  FlagGroup(std::string_view heading, std::vector<Flag> members) : title(heading), flags(std::move(members)) {}

  std::string_view title;
  std::vector<Flag> flags;
};

// Applies the variables, then the flags in order, and returns the words that are neither flags nor their values.
// `--flag=value` works, `_` is `-` in a long name, and a command may be pasted from a blog. A switch whose variable is
// LLAMA_ARG_NO_X is applied if that is set to anything, or if LLAMA_ARG_X is off. Of two flags with one name, only the
// first counts.
std::vector<std::string> parse_flags(std::span<const FlagGroup> groups, std::span<const std::string> pasted);

std::string describe_flags(std::span<const FlagGroup> groups);

// For Flag::apply.
int64_t parse_integer(std::string_view value, int64_t lowest, int64_t highest = std::numeric_limits<int32_t>::max());
double parse_number(std::string_view value);
bool parse_switch(std::string_view value);
std::optional<bool> parse_switch_or_auto(std::string_view value);
// Cuts at commas, and drops the spaces around items and the empty ones.
std::vector<std::string> parse_list(std::string_view value);

}  // namespace brasa
