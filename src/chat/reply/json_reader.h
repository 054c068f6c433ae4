#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "chat/reply/cursor.h"
#include "chat/reply/value_schema.h"

namespace brasa {

enum class Progress { kReading, kDone, kBroken };

// Copies one JSON value as it is generated, without blanks and with the schema's types. It mends the slips that have
// only one meaning: Python's quotes and constants, a trailing comma, a raw line break or an unknown escape in a string.
class JsonReader {
 public:
  // A client sends the call back inside a request, whose depth is limited too.
  static constexpr size_t kMostDepth = 48;

  // `depth` counts the arrays, objects and strings around the value.
  explicit JsonReader(ValueSchema schema, size_t depth = 0) : schema_(std::move(schema)), outer_depth_(depth) {}

  // One step, as Cursor describes. Appends to `json`, which is valid once the value is done.
  Progress step(Cursor& in, std::string& json);

 private:
  enum class Expect { kValue, kEntry, kColon, kComma, kKeyText, kStringText };

  struct Container {
    ValueSchema schema;
    bool is_object = false;
    size_t entries = 0;
  };

  Progress read_value(Cursor& in, std::string& json);
  Progress read_entry(Cursor& in, std::string& json);
  Progress read_string(Cursor& in, std::string& json);
  bool open_string(Cursor& in, Expect text);
  Progress close_container(std::string& json);
  Progress end_value();
  size_t depth() const { return outer_depth_ + open_.size(); }

  ValueSchema schema_;  // of the value that is next, or is being read
  size_t outer_depth_;
  std::vector<Container> open_;
  Expect expect_ = Expect::kValue;
  std::string_view quote_;  // that will end the string
  std::string held_;        // a key, or a string that should have been something else
};

// The JSON that all of `text` spells, if it does.
std::optional<std::string> read_json(std::string_view text, const ValueSchema& schema, size_t depth);

// Text as it stands between the quotes of a JSON string, and with them.
std::string json_escaped(std::string_view text);
std::string json_quoted(std::string_view text);

}  // namespace brasa
