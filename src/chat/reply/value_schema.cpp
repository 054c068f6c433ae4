#include "chat/reply/value_schema.h"

#include <algorithm>
#include <array>
#include <string>

#include "base/json.h"

namespace brasa {
namespace {

// Bounds the work for one value, which is done on the engine's thread, and the depth of add().
constexpr size_t kMostNodes = 256;

// In the order of JsonType.
constexpr std::array<std::string_view, 7> kTypeNames = {"string", "integer", "number", "boolean",
                                                        "null",   "array",   "object"};

const Json* find(const Json* object, std::string_view key) {
  if (object == nullptr) return nullptr;
  const auto found = object->find(key);
  return found == object->end() ? nullptr : &*found;
}

// An array's elements, or any other value by itself.
std::span<const Json> as_list(const Json* value) {
  if (value == nullptr) return {};
  if (value->is_array()) return value->get_ref<const Json::array_t&>();
  return {value, 1};
}

bool is_string(const Json* value, std::string_view string) {
  return value != nullptr && value->is_string() && value->get_ref<const std::string&>() == string;
}

const Json* resolve(const Json& root, const Json* reference) {
  if (reference == nullptr) return nullptr;
  try {
    const auto& uri = reference->get_ref<const std::string&>();
    return uri.starts_with('#') ? &root.at(Json::json_pointer(uri.substr(1))) : nullptr;
  } catch (const Json::exception&) {
    return nullptr;
  }
}

JsonType type_of(const Json& value) {
  if (value.is_string()) return JsonType::kString;
  if (value.is_number()) return value.is_number_integer() ? JsonType::kInteger : JsonType::kNumber;
  if (value.is_boolean()) return JsonType::kBoolean;
  if (value.is_null()) return JsonType::kNull;
  return value.is_array() ? JsonType::kArray : JsonType::kObject;
}

}  // namespace

std::optional<ValueSchema> ValueSchema::of_tool(std::span<const Json> tools, std::string_view name) {
  for (const Json& tool : tools) {
    const Json* function = find(&tool, "function");
    if (!is_string(find(function, "name"), name)) continue;
    ValueSchema schema(find(function, "parameters"));
    schema.add(schema.root_);
    return schema;
  }
  return std::nullopt;
}

ValueSchema ValueSchema::of_arguments(std::span<const Json> tools, std::string_view name) {
  ValueSchema schema = of_tool(tools, name).value_or(ValueSchema());
  schema.types_ = bit(JsonType::kObject);
  return schema;
}

ValueSchema ValueSchema::member(std::string_view key) const {
  ValueSchema schema(root_);
  for (const Json* node : nodes_) schema.add(find(find(node, "properties"), key));
  if (!schema.nodes_.empty()) return schema;
  for (const Json* node : nodes_) schema.add(find(node, "additionalProperties"));
  return schema;
}

ValueSchema ValueSchema::element(size_t index) const {
  ValueSchema schema(root_);
  for (const Json* node : nodes_) {
    const Json* items = find(node, "items");
    const std::span<const Json> tuple = as_list(items && items->is_array() ? items : find(node, "prefixItems"));
    schema.add(index < tuple.size() ? &tuple[index] : items);
  }
  return schema;
}

bool ValueSchema::lists(std::string_view string) const {
  const auto matches = [&](const Json& value) { return is_string(&value, string); };
  return std::ranges::any_of(nodes_, [&](const Json* node) {
    return is_string(find(node, "const"), string) || std::ranges::any_of(as_list(find(node, "enum")), matches);
  });
}

void ValueSchema::add(const Json* node) {
  if (node == nullptr || !node->is_object() || nodes_.size() == kMostNodes) return;
  if (std::ranges::find(nodes_, node) != nodes_.end()) return;
  nodes_.push_back(node);
  add_types(*node);
  add(resolve(*root_, find(node, "$ref")));
  for (const std::string_view keyword : {"anyOf", "oneOf", "allOf"}) {
    for (const Json& branch : as_list(find(node, keyword))) add(&branch);
  }
}

void ValueSchema::add_types(const Json& node) {
  if (const Json* constant = find(&node, "const")) {
    types_ |= bit(type_of(*constant));
  } else if (const Json* choices = find(&node, "enum")) {
    for (const Json& choice : as_list(choices)) types_ |= bit(type_of(choice));
  } else if (const Json* names = find(&node, "type")) {
    for (const Json& name : as_list(names)) {
      for (size_t type = 0; type < kTypeNames.size(); ++type) {
        if (is_string(&name, kTypeNames[type])) types_ |= bit(static_cast<JsonType>(type));
      }
    }
  } else if (node.contains("properties")) {
    types_ |= bit(JsonType::kObject);
  } else if (node.contains("items")) {
    types_ |= bit(JsonType::kArray);
  }
  // OpenAPI's way to add null.
  if (const Json* nullable = find(&node, "nullable"); nullable && *nullable == true && types_ != 0) {
    types_ |= bit(JsonType::kNull);
  }
}

}  // namespace brasa
