#include "cli/load_options.h"

#include <spdlog/spdlog.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <cstdint>

#include "base/error.h"
#include "base/printable.h"

namespace brasa {
namespace {

MetadataEdit overriding(std::string key, auto value) {
  return [key = std::move(key), value = std::move(value)](Metadata& metadata) {
    // Most often a key was copied from a command for another family.
    const std::string_view section = std::string_view(key).substr(0, key.find('.'));
    const auto family = metadata.get<std::string>("general.architecture");
    if (section != family && section != "general" && section != "tokenizer") {
      spdlog::warn("--override-kv {} has no effect: this model's family is {}", printable(key), printable(family));
    }
    metadata.set(key, value);
  };
}

MetadataEdit parse_override(std::string_view item) {
  const size_t equals = item.find('=');
  const size_t colon = item.find(':', equals);
  if (colon == std::string_view::npos || equals == 0) throw Error("'{}' is not KEY=TYPE:VALUE", item);
  const std::string key = boost::to_lower_copy(boost::trim_copy(std::string(item.substr(0, equals))));
  const std::string type = boost::to_lower_copy(std::string(item.substr(equals + 1, colon - equals - 1)));
  const std::string value(item.substr(colon + 1));
  if (type == "str") return overriding(key, value);
  const std::string word = boost::trim_copy(value);
  if (type == "int") return overriding(key, parse_integer(word, INT32_MIN, UINT32_MAX));
  if (type == "float") return overriding(key, parse_number(word));
  if (type == "bool") return overriding(key, parse_switch(word));
  throw Error("'{}' is not a type; use int, float, bool or str", type);
}

// As in CSV, double quotes around an item let it hold commas, and two stand for one.
std::vector<std::string> split_row(std::string_view row) {
  std::vector<std::string> items(1);
  bool is_quoted = false;
  for (size_t at = 0; at < row.size(); ++at) {
    if (row[at] == '"' && is_quoted && row.substr(at + 1).starts_with('"')) {
      items.back() += row[++at];
    } else if (row[at] == '"' && (is_quoted || items.back().empty())) {
      is_quoted = !is_quoted;
    } else if (row[at] == ',' && !is_quoted) {
      items.emplace_back();
    } else {
      items.back() += row[at];
    }
  }
  return items;
}

LoadMode parse_load_mode(std::string_view value) {
  const std::string name = boost::to_lower_copy(std::string(value));
  if (name == "mmap") return {};
  if (name == "mmap+mlock") return {.lock = true};
  if (name == "none" || name == "dio") return {.copy = true};
  if (name == "mlock") return {.copy = true, .lock = true};
  throw Error("'{}' is not mmap, mmap+mlock, none, dio or mlock", value);
}

}  // namespace

FlagGroup LoadOptions::flags() {
  const auto set = [](bool& member, bool value) { return [&member, value](std::string_view) { member = value; }; };
  const auto add_overrides = [this](std::string_view row) {
    for (const std::string& item : split_row(row)) edits.push_back(parse_override(item));
  };
  return {
      "Loading",
      {{"--mmap", "", "LLAMA_ARG_MMAP", "", set(mode.copy, false)},
       {"--no-mmap", "", "LLAMA_ARG_NO_MMAP", "copy the weights into memory, not map their file", set(mode.copy, true)},
       {"-dio,--direct-io", "", "LLAMA_ARG_DIO", "", set(mode.copy, true)},
       {"--mlock", "", "LLAMA_ARG_MLOCK", "keep the system from paging the weights out", set(mode.lock, true)},
       {"-lm,--load-mode", "MODE", "LLAMA_ARG_LOAD_MODE", "the same: mmap (default), mmap+mlock, none or mlock",
        [this](std::string_view value) { mode = parse_load_mode(value); }},
       {"--override-kv", "KEY=TYPE:VALUE,...", "", "replace metadata; TYPE is int, float, bool or str",
        add_overrides}}};
}

}  // namespace brasa
