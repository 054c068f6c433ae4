#pragma once

#include <string>
#include <string_view>

namespace brasa {

// The bytes as valid UTF-8, with U+FFFD in place of each invalid sequence.
std::string to_valid_utf8(std::string_view bytes);

// Does the same to bytes that arrive in pieces, with the same result wherever they are cut.
class TextDecoder {
 public:
  // The text that these bytes complete. A character that has only begun is held back.
  std::string push(std::string_view bytes);
  // What was held back, now that nothing will complete it.
  std::string finish();

 private:
  std::string held_;
};

}  // namespace brasa
