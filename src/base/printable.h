#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace brasa {

inline bool is_control(char c) { return static_cast<unsigned char>(c) < ' ' || c == '\x7F'; }

// Others' text made fit for a one-line message: short, and without control characters.
inline std::string printable(std::string_view text, size_t longest = 200) {
  std::string result(text.substr(0, longest));
  std::ranges::replace_if(result, is_control, '?');
  return text.size() > longest ? result + "..." : result;
}

}  // namespace brasa
