#include "chat/reply/json_reader.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include "base/json.h"

namespace brasa {
namespace {

constexpr std::string_view kWordCharacters = "+-.0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

// A constant or a number.
std::optional<std::string> read_word(std::string_view word, const ValueSchema& schema) {
  std::string json(word);
  std::ranges::transform(json, json.begin(), [](unsigned char c) { return std::tolower(c); });
  if (json == "none" || json == "null") return "null";
  if (!Json::accept(json)) return std::nullopt;
  const size_t last = json.find_last_not_of('0');
  const bool wants_integer = schema.allows(JsonType::kInteger) && !schema.allows(JsonType::kNumber);
  if (wants_integer && last != std::string::npos && json[last] == '.') json.resize(last);

  const bool is_integer = json.find_first_of(".e") == std::string::npos;
  const bool fits = json == "true" || json == "false"
                        ? schema.allows(JsonType::kBoolean)
                        : schema.allows(JsonType::kNumber) || (wants_integer && is_integer);
  return !fits && schema.allows(JsonType::kString) ? json_quoted(word) : json;
}

// The UTF-16 unit of a \u escape.
std::optional<int> eat_unit(Cursor& in) {
  const size_t begin = in.position();
  const std::string_view digits = in.eat("\\u") ? in.eat_any_of("0123456789abcdefABCDEF").substr(0, 4) : "";
  in.seek(begin);
  if (digits.size() < 4) return std::nullopt;
  int unit = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), unit, 16);
  in.seek(begin + 6);
  return unit;
}

// Joins a surrogate pair. Half of one becomes U+FFFD.
int complete_code_point(Cursor& in, int unit) {
  constexpr int kHigh = 0xD800;
  constexpr int kLow = 0xDC00;
  if ((unit & 0xF800) != kHigh) return unit;
  const size_t begin = in.position();
  const int next = eat_unit(in).value_or(0);
  if (unit < kLow && (next & 0xFC00) == kLow) return 0x10000 + ((unit - kHigh) << 10) + (next - kLow);
  in.seek(begin);
  return 0xFFFD;
}

// What the backslash at the cursor stands for. Before an unknown letter, as in the pattern \d, it stands for itself.
std::string eat_escape(Cursor& in) {
  if (const std::optional<int> unit = eat_unit(in)) {
    std::array<utf8proc_uint8_t, 4> bytes{};
    const auto size = utf8proc_encode_char(complete_code_point(in, *unit), bytes.data());
    return {bytes.begin(), bytes.begin() + size};
  }
  constexpr std::string_view kLetters = "\"'\\/bfnrt";
  constexpr std::string_view kMeanings = "\"'\\/\b\f\n\r\t";
  in.eat("\\");
  for (size_t i = 0; i < kLetters.size(); ++i) {
    if (in.eat(kLetters.substr(i, 1))) return {kMeanings[i]};
  }
  return "\\";
}

}  // namespace

Progress JsonReader::step(Cursor& in, std::string& json) {
  if (in.at_end()) return Progress::kBroken;
  if (expect_ == Expect::kKeyText || expect_ == Expect::kStringText) return read_string(in, json);
  if (in.take_blanks()) return Progress::kReading;
  if (expect_ == Expect::kValue) return read_value(in, json);
  if (expect_ == Expect::kColon) {
    expect_ = Expect::kValue;
    return in.eat(":") ? Progress::kReading : Progress::kBroken;
  }
  if (in.eat(open_.back().is_object ? "}" : "]")) return close_container(json);
  if (expect_ == Expect::kEntry) return read_entry(in, json);
  expect_ = Expect::kEntry;
  return in.eat(",") ? Progress::kReading : Progress::kBroken;
}

Progress JsonReader::read_value(Cursor& in, std::string& json) {
  if (const bool is_object = in.eat("{"); is_object || in.eat("[")) {
    if (depth() >= kMostDepth) return Progress::kBroken;
    json += is_object ? '{' : '[';
    open_.push_back({.schema = schema_, .is_object = is_object});
    expect_ = Expect::kEntry;
    return Progress::kReading;
  }
  if (open_string(in, Expect::kStringText)) {
    if (schema_.allows(JsonType::kString)) json += '"';
    return Progress::kReading;
  }
  const std::optional<std::string> word = read_word(in.eat_any_of(kWordCharacters), schema_);
  if (!word || in.is_undecided()) return Progress::kBroken;
  json += *word;
  return end_value();
}

Progress JsonReader::read_entry(Cursor& in, std::string& json) {
  Container& container = open_.back();
  if (!container.is_object) {
    schema_ = container.schema.element(container.entries);
    expect_ = Expect::kValue;
  } else if (!open_string(in, Expect::kKeyText)) {
    return Progress::kBroken;
  }
  if (container.entries++ > 0) json += ',';
  return Progress::kReading;
}

bool JsonReader::open_string(Cursor& in, Expect text) {
  quote_ = in.sees("'") ? "'" : "\"";
  if (!in.eat(quote_)) return false;
  held_.clear();
  expect_ = text;
  return true;
}

Progress JsonReader::read_string(Cursor& in, std::string& json) {
  const bool is_streamed = expect_ == Expect::kStringText && schema_.allows(JsonType::kString);
  if (!in.eat(quote_)) {
    const std::string text = in.sees("\\") ? eat_escape(in) : std::string(in.take_until("\"'\\"));
    if (in.hit_end()) return Progress::kBroken;
    if (is_streamed) {
      json += json_escaped(text);
    } else {
      held_ += text;
    }
    return Progress::kReading;
  }
  if (expect_ == Expect::kKeyText) {
    json += json_quoted(held_) + ':';
    schema_ = open_.back().schema.member(held_);
    expect_ = Expect::kColon;
    return Progress::kReading;
  }
  json += is_streamed ? "\"" : read_json(held_, schema_, depth() + 1).value_or(json_quoted(held_));
  return end_value();
}

Progress JsonReader::close_container(std::string& json) {
  json += open_.back().is_object ? '}' : ']';
  open_.pop_back();
  return end_value();
}

Progress JsonReader::end_value() {
  expect_ = Expect::kComma;
  return open_.empty() ? Progress::kDone : Progress::kReading;
}

std::optional<std::string> read_json(std::string_view text, const ValueSchema& schema, size_t depth) {
  if (depth > JsonReader::kMostDepth) return std::nullopt;
  JsonReader reader(schema, depth);
  Cursor in(text, 0, Ending::kEndOfTurn);
  std::string json;
  Progress progress = Progress::kReading;
  while (progress == Progress::kReading) progress = reader.step(in, json);
  in.take_blanks();
  return progress == Progress::kDone && in.at_end() ? std::optional(json) : std::nullopt;
}

std::string json_quoted(std::string_view text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string json_escaped(std::string_view text) {
  const std::string quoted = json_quoted(text);
  return quoted.substr(1, quoted.size() - 2);
}

}  // namespace brasa
