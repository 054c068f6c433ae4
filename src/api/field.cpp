#include "api/field.h"

#include <cmath>

namespace brasa {

Field Field::operator[](std::string_view key) const {
  static const Json kMissing;
  if (!*this) return member(key, kMissing);
  const auto found = object().find(key);
  return member(key, found == value_->end() ? kMissing : *found);
}

std::vector<std::pair<std::string_view, Field>> Field::members() const {
  std::vector<std::pair<std::string_view, Field>> fields;
  if (!*this) return fields;
  for (const auto& [key, value] : object().get_ref<const Json::object_t&>()) {
    fields.emplace_back(key, member(key, value));
  }
  return fields;
}

std::vector<Field> Field::items(size_t most) const {
  if (*this) expect(value_->is_array(), "an array");
  if (value_->size() > most) fail(std::format("may have at most {} items", most));
  std::vector<Field> fields;
  fields.reserve(value_->size());
  for (const Json& item : *value_) fields.push_back(Field(item, std::format("{}[{}]", path_, fields.size())));
  return fields;
}

const Json& Field::object() const {
  expect(value_->is_object(), "an object");
  return *value_;
}

const std::string& Field::string() const {
  expect(value_->is_string(), "a string");
  return value_->get_ref<const std::string&>();
}

std::optional<std::string> Field::optional_string() const { return *this ? std::optional(string()) : std::nullopt; }

bool Field::boolean(bool fallback) const {
  if (!*this) return fallback;
  expect(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

double Field::number() const {
  expect(value_->is_number(), "a number");
  return value_->get<double>();
}

int Field::integer(int lowest, int highest) const {
  expect(value_->is_number(), "an integer");
  const double value = number();
  if (value != std::trunc(value) || value < lowest || value > highest) {
    fail(std::format("must be an integer from {} to {}", lowest, highest));
  }
  return static_cast<int>(value);
}

void Field::fail(std::string_view complaint) const {
  throw RequestError(path_, std::format("{} {}", path_, complaint));
}

Field Field::member(std::string_view key, const Json& value) const {
  return {value, path_.empty() ? std::string(key) : std::format("{}.{}", path_, key)};
}

void Field::expect(bool is_right, std::string_view type) const {
  if (!is_right) fail(*this ? std::format("must be {}", type) : "is required");
}

RequestError Field::fault(std::string_view message) const {
  const bool names_path = message.starts_with(path_ + ' ') || message.starts_with(path_ + ':');
  return {path_, names_path ? std::string(message) : std::format("{}: {}", path_, message)};
}

}  // namespace brasa
