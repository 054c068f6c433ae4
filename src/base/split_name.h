#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace brasa {

// The paths of all parts of a split GGUF file, in order, from that of any one: STEM-00002-of-00003.gguf, in any letter
// case. Another path stands for itself alone.
std::vector<std::string> split_parts(std::string_view path);

}  // namespace brasa
