#pragma once

#include <cstdint>

namespace brasa {

// An index into the model's vocabulary.
using Token = int32_t;

}  // namespace brasa
