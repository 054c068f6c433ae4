#include "chat/prompt/same_meaning.h"

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>
#include <map>
#include <string>
#include <string_view>

#include "chat/prompt/tool_text.h"

namespace brasa {
namespace {

// Null if there is none.
const Json& member(const Json& object, const std::string& key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found != object.end() ? *found : kNull;
}

std::string without_trailing_spaces(std::string_view text) {
  std::string result;
  const auto trim = [&] { result.erase(result.find_last_not_of(" \t") + 1); };
  for (const char c : text) {
    if (c == '\n' || c == '\r') trim();
    result += c;
  }
  trim();
  return result;
}

std::string_view without_leading_cd(std::string_view command) {
  const size_t separator = command.find("&&");
  if (!command.starts_with("cd ") || separator == std::string_view::npos) return command;
  if (command.find_first_of(";|\n$`") < separator) return command;  // more than a folder's name
  return command.substr(std::min(command.find_first_not_of(' ', separator + 2), command.size()));
}

bool same_string(std::string_view generated, std::string_view returned) {
  return generated == returned || without_leading_cd(generated) == returned ||
         without_trailing_spaces(generated) == returned;
}

bool same_value(const Json& generated, const Json& returned, const Json& schema);

bool same_object(const Json& generated, const Json& returned, const Json& schema) {
  std::map<std::string_view, const Json*> unmatched;  // an ordered object's own look-up is linear
  for (const auto& [key, value] : generated.get_ref<const Json::object_t&>()) unmatched.emplace(key, &value);
  for (const auto& [key, value] : returned.get_ref<const Json::object_t&>()) {
    const Json& property = member(member(schema, "properties"), key);
    const auto own = unmatched.extract(key);
    const bool same =
        own ? same_value(*own.mapped(), value, property) : value.is_null() || value == member(property, "default");
    if (!same) return false;
  }
  return unmatched.empty();
}

bool same_value(const Json& generated, const Json& returned, const Json& schema) {
  if (generated.is_object() && returned.is_object()) return same_object(generated, returned, schema);
  if (generated.is_array() && returned.is_array()) {
    return std::ranges::equal(generated, returned, [&](const Json& own, const Json& other) {
      return same_value(own, other, member(schema, "items"));
    });
  }
  if (generated.is_string() && returned.is_string()) {
    return same_string(generated.get_ref<const std::string&>(), returned.get_ref<const std::string&>());
  }
  return generated == returned;
}

}  // namespace

bool same_meaning(const Message& generated, const Message& returned, std::span<const Json> tools) {
  const auto same_text = [](const std::string& own, const std::string& other) {
    return boost::trim_copy(own) == boost::trim_copy(other);
  };
  const auto same_call = [&](const ToolCall& own, const ToolCall& other) {
    if (own.name != other.name) return false;
    const auto tool = std::ranges::find(tools, own.name, tool_name);
    const Json unknown;
    return same_value(own.arguments, other.arguments,
                      member(member(tool != tools.end() ? *tool : unknown, "function"), "parameters"));
  };
  return same_text(generated.content, returned.content) &&
         same_text(generated.reasoning.value_or(""), returned.reasoning.value_or("")) &&
         std::ranges::equal(generated.tool_calls, returned.tool_calls, same_call);
}

}  // namespace brasa
