#pragma once

#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace brasa {

// A value in one of a checkpoint's JSON files, or its absence; null counts as absent. It knows its place, so a value
// of the wrong kind, or a missing one without a fallback, is an Error such as "config.json: hidden_size is missing".
class JsonValue {
 public:
  // The file must hold an object.
  static JsonValue read(const std::filesystem::path& path);
  // Absent if there is no such file.
  static JsonValue read_if_present(const std::filesystem::path& path);

  explicit operator bool() const { return value_ != nullptr; }
  // A member of an object. Every member of an absent value is absent.
  JsonValue operator[](std::string_view key) const;
  JsonValue or_else(const JsonValue& other) const { return *this || !other ? *this : other; }

  bool is_text() const;
  bool is_list() const;

  int integer(int lowest, int highest) const;
  int count(int limit, std::optional<int> fallback = {}) const {
    return !*this && fallback ? *fallback : integer(1, limit);
  }
  double number() const;
  double positive(std::optional<double> fallback = {}) const;
  bool flag(bool fallback) const;
  const std::string& text() const;
  // These two are empty for an absent value.
  std::vector<JsonValue> items() const;
  std::vector<std::pair<std::string_view, JsonValue>> members() const;
  nlohmann::ordered_json to_json() const;

  // Throws "config.json: hidden_act must be `expected`".
  [[noreturn]] void refuse(std::string_view expected) const;

 private:
  struct Document;
  JsonValue(std::shared_ptr<const Document> document, const nlohmann::json* value, std::string place);
  JsonValue member(std::string_view key, const nlohmann::json* value) const;

  std::shared_ptr<const Document> document_;
  const nlohmann::json* value_;
  std::string place_;  // "text_config.layer_types[2]"
};

// As read_text_file, but a git-lfs pointer is refused.
std::string read_checkpoint_text(const std::filesystem::path& path);

}  // namespace brasa
