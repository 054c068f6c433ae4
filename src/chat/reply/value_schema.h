#pragma once

#include <cstddef>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace brasa {

enum class JsonType { kString, kInteger, kNumber, kBoolean, kNull, kArray, kObject };

// What a tool's JSON Schema says about the type of one value. It tells how to read the value and validates nothing, so
// every branch of `anyOf`, `oneOf` and `allOf` counts, and what is malformed is ignored. It points into the tools.
class ValueSchema {
 public:
  using Json = nlohmann::ordered_json;

  // Allows anything.
  ValueSchema() = default;
  // For the arguments of one of `tools`, which are as in Conversation. Returns nothing if none has that name.
  static std::optional<ValueSchema> of_tool(std::span<const Json> tools, std::string_view name);
  // The same, but an unknown tool takes any object.
  static ValueSchema of_arguments(std::span<const Json> tools, std::string_view name);

  ValueSchema member(std::string_view key) const;
  ValueSchema element(size_t index) const;

  bool allows(JsonType type) const { return types_ == 0 || (types_ & bit(type)) != 0; }
  bool allows_only(JsonType type) const { return types_ == bit(type); }
  // Whether this string is a `const` or in an `enum`.
  bool lists(std::string_view string) const;

 private:
  static unsigned bit(JsonType type) { return 1U << static_cast<unsigned>(type); }

  explicit ValueSchema(const Json* root) : root_(root) {}
  void add(const Json* node);
  void add_types(const Json& node);

  const Json* root_ = nullptr;      // what `$ref` is relative to
  std::vector<const Json*> nodes_;  // every schema that describes the value
  unsigned types_ = 0;              // a bit for each JsonType that they name
};

}  // namespace brasa
