#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "chat/reply/value_schema.h"

namespace brasa {

// Writes as JSON a value that has neither quotes nor escapes, so that only its schema tells the string "1" from the
// number. A string is passed on as it comes. Anything else waits for its end, and becomes a string if it is no JSON.
class BareValue {
 public:
  explicit BareValue(ValueSchema schema = {}) : schema_(std::move(schema)) {}

  void append(std::string_view text, std::string& json);
  void finish(std::string& json) const;

 private:
  bool must_be_string() const;
  std::optional<std::string> as_other_type() const;

  ValueSchema schema_;
  std::string held_;
  bool is_streamed_ = false;
};

}  // namespace brasa
