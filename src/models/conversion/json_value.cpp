#include "models/conversion/json_value.h"

#include <cfloat>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"

namespace brasa {
namespace {

// The largest real tokenizer.json has about 35 MiB, and none of these files nests ten deep.
constexpr int kMaxDepth = 64;

bool nests_deeper_than(const nlohmann::json& value, int depth) {
  if (!value.is_structured()) return false;
  if (depth == 0) return true;
  return std::ranges::any_of(value,
                             [depth](const nlohmann::json& child) { return nests_deeper_than(child, depth - 1); });
}

}  // namespace

std::string read_checkpoint_text(const std::filesystem::path& path) {
  std::string text = read_text_file(path);
  if (text.starts_with("version https://git-lfs")) {
    throw Error("{} is a git-lfs pointer; `git lfs pull` fetches the file itself", path.string());
  }
  return text;
}

// nlohmann::json, because ordered_json takes quadratic time over an object as large as a vocabulary.
struct JsonValue::Document {
  std::string path;
  nlohmann::json root;
};

JsonValue::JsonValue(std::shared_ptr<const Document> document, const nlohmann::json* value, std::string place)
    : document_(std::move(document)), value_(value && !value->is_null() ? value : nullptr), place_(std::move(place)) {}

JsonValue JsonValue::read(const std::filesystem::path& path) {
  std::shared_ptr<const Document> document;
  try {
    document = std::make_shared<Document>(
        Document{.path = path.string(), .root = nlohmann::json::parse(read_checkpoint_text(path))});
  } catch (const nlohmann::json::exception& error) {
    throw Error("{} is not valid JSON: {:.200}", path.string(), error.what());
  }
  if (!document->root.is_object()) throw Error("{} must hold a JSON object", path.string());
  if (nests_deeper_than(document->root, kMaxDepth)) throw Error("{} nests over {} deep", path.string(), kMaxDepth);
  return {document, &document->root, ""};
}

JsonValue JsonValue::read_if_present(const std::filesystem::path& path) {
  if (std::filesystem::exists(path)) return read(path);
  return {std::make_shared<Document>(Document{.path = path.string()}), nullptr, ""};
}

JsonValue JsonValue::member(std::string_view key, const nlohmann::json* value) const {
  return {document_, value, std::format("{}{}{}", place_, place_.empty() ? "" : ".", key)};
}

JsonValue JsonValue::operator[](std::string_view key) const {
  if (!value_) return member(key, nullptr);
  if (!value_->is_object()) refuse("an object");
  const auto found = value_->find(key);
  return member(key, found == value_->end() ? nullptr : &*found);
}

bool JsonValue::is_text() const { return value_ && value_->is_string(); }

bool JsonValue::is_list() const { return value_ && value_->is_array(); }

int JsonValue::integer(int lowest, int highest) const {
  const double value = number();
  if (value < lowest || value > highest || value != std::floor(value)) {
    refuse(std::format("a whole number from {} to {}", lowest, highest));
  }
  return static_cast<int>(value);
}

double JsonValue::number() const {
  if (!value_ || !value_->is_number() || std::abs(value_->get<double>()) > FLT_MAX) refuse("a number");
  return value_->get<double>();
}

double JsonValue::positive(std::optional<double> fallback) const {
  if (!value_ && fallback) return *fallback;
  if (number() <= 0) refuse("a positive number");
  return number();
}

bool JsonValue::flag(bool fallback) const {
  if (!value_) return fallback;
  if (!value_->is_boolean()) refuse("true or false");
  return value_->get<bool>();
}

const std::string& JsonValue::text() const {
  if (!is_text()) refuse("a string");
  return value_->get_ref<const std::string&>();
}

std::vector<JsonValue> JsonValue::items() const {
  if (!value_) return {};
  if (!is_list()) refuse("a list");
  std::vector<JsonValue> items;
  items.reserve(value_->size());
  for (const nlohmann::json& item : *value_) {
    items.push_back({document_, &item, std::format("{}[{}]", place_, items.size())});
  }
  return items;
}

std::vector<std::pair<std::string_view, JsonValue>> JsonValue::members() const {
  if (!value_) return {};
  if (!value_->is_object()) refuse("an object");
  std::vector<std::pair<std::string_view, JsonValue>> members;
  members.reserve(value_->size());
  for (const auto& [key, value] : value_->get_ref<const nlohmann::json::object_t&>()) {
    members.emplace_back(key, member(key, &value));
  }
  return members;
}

nlohmann::ordered_json JsonValue::to_json() const {
  return value_ ? nlohmann::ordered_json(*value_) : nlohmann::ordered_json();
}

void JsonValue::refuse(std::string_view expected) const {
  if (!value_) throw Error("{}: {} is missing", document_->path, place_);
  if (value_->is_structured()) throw Error("{}: {} must be {}", document_->path, place_, expected);
  throw Error("{}: {} is {:.80}, but must be {}", document_->path, place_, value_->dump(-1, ' ', true), expected);
}

}  // namespace brasa
