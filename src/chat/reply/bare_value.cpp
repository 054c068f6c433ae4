#include "chat/reply/bare_value.h"

#include "chat/reply/json_reader.h"

namespace brasa {
namespace {

// Where a string would do too, longer text is not taken for a number.
constexpr size_t kLongestScalar = 32;

}  // namespace

void BareValue::append(std::string_view text, std::string& json) {
  held_ += text;
  if (!is_streamed_) {
    if (!must_be_string()) return;
    is_streamed_ = true;
    json += '"';
  }
  json += json_escaped(std::exchange(held_, {}));
}

void BareValue::finish(std::string& json) const {
  json += is_streamed_ ? "\"" : as_other_type().value_or(json_quoted(held_));
}

// More text never turns this from true to false.
bool BareValue::must_be_string() const {
  if (!schema_.allows(JsonType::kString)) return false;
  if (held_.starts_with('{')) return !schema_.allows(JsonType::kObject);
  if (held_.starts_with('[')) return !schema_.allows(JsonType::kArray);
  return schema_.allows_only(JsonType::kString) || held_.size() > kLongestScalar;
}

std::optional<std::string> BareValue::as_other_type() const {
  std::optional<std::string> json = read_json(held_, schema_, 1);
  if (!json || !schema_.allows(JsonType::kString)) return json;

  // The text would do as it is, so another type is taken only if it is spelled as a template would spell it.
  if (schema_.lists(held_) || json->starts_with('"')) return std::nullopt;
  if (held_.starts_with('{') || held_.starts_with('[')) return json;
  if (json == "null" && !schema_.allows(JsonType::kNull)) return std::nullopt;
  return json == held_ || held_ == "True" || held_ == "False" || held_ == "None" ? json : std::nullopt;
}

}  // namespace brasa
