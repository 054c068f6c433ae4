#include "api/responses_tools.h"

#include <utility>

#include "api/conversation_fields.h"

namespace brasa {
namespace {

using Kind = ResponsesTools::Kind;

constexpr size_t kMaxNamespaceBytes = 256;  // each of its tools repeats it

std::string join_names(std::string_view name_space, std::string_view name) {
  return std::format("{}{}{}", name_space, name_space.empty() || name_space.ends_with("__") ? "" : "__", name);
}

// The grammar is shown to the model, but not enforced.
Json custom_parameters(const Field& format) {
  std::string description = "The tool's whole input, as plain text.";
  if (format["type"].json() == "grammar") {
    description +=
        std::format(" It must match this {} grammar:\n{}", format["syntax"].string(), format["definition"].string());
  }
  const std::string key(ResponsesTools::kCustomInput);
  return {{"type", "object"},
          {"properties", {{key, {{"type", "string"}, {"description", std::move(description)}}}}},
          {"required", Json::array({key})}};
}

ResponsesTools::Tool read_tool(const Field& field, std::string name_space) {
  const std::string& type = field["type"].string();
  if (type != "function" && type != "custom") field["type"].fail("must be function or custom");
  return {.kind = type == "custom" ? Kind::kCustom : Kind::kFunction,
          .name = read_tool_name(field["name"]),
          .name_space = std::move(name_space)};
}

}  // namespace

std::string ResponsesTools::function_name(const Field& reference) {
  return join_names(reference["namespace"].optional_string().value_or(""), reference["name"].string());
}

std::vector<ResponsesTools::Function> ResponsesTools::add(const Field& tools) {
  std::vector<Function> functions;
  for (const Field& field : tools.items()) {
    const std::string& type = field["type"].string();
    if (type == "function" || type == "custom") {
      functions.push_back(add_one(field, read_tool(field, ""), ""));
    } else if (type == kSearchName && field["execution"].json() == "client") {
      functions.push_back(add_one(field, {.kind = Kind::kSearch, .name = type}, ""));
    } else if (type == "namespace") {
      const std::string& name_space = read_tool_name(field["name"]);
      if (name_space.size() > kMaxNamespaceBytes) {
        field["name"].fail(std::format("may have at most {} bytes", kMaxNamespaceBytes));
      }
      // It can be long, so only the first tool repeats it.
      std::string description = field["description"].optional_string().value_or("");
      for (const Field& member : field["tools"].items()) {
        functions.push_back(add_one(member, read_tool(member, name_space), std::exchange(description, "")));
      }
    }
  }
  return functions;
}

ResponsesTools::Tool ResponsesTools::find(const std::string& function_name) const {
  const auto found = tools_.find(function_name);
  return found == tools_.end() ? Tool{.name = function_name} : found->second;
}

ResponsesTools::Function ResponsesTools::add_one(const Field& field, const Tool& tool, const std::string& preface) {
  Function function{.name = join_names(tool.name_space, tool.name),
                    .is_deferred = field["defer_loading"].boolean(false)};
  const auto [known, is_new] = tools_.emplace(function.name, tool);
  if (known->second != tool) field.fail(std::format("and another tool would both be named {}", function.name));
  if (!is_new) return function;

  std::string description = field["description"].optional_string().value_or("");
  if (!preface.empty()) description = std::format("{}\n\n{}", preface, description);
  const Field schema = field["parameters"];
  if (schema) schema.object();
  function.definition = function_tool(function.name, description,
                                      tool.kind == Kind::kCustom ? custom_parameters(field["format"]) : schema.json());
  return function;
}

}  // namespace brasa
