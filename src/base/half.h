#pragma once

#include <bit>
#include <cstdint>

namespace brasa {

// IEEE binary16. Converts to and from float with a cast.
using Half = _Float16;

// The upper 16 bits of a float.
struct BFloat {
  uint16_t bits = 0;

  // Rounds to nearest, ties to even, and keeps a NaN a NaN.
  static BFloat from(float value) {
    const auto word = std::bit_cast<uint32_t>(value);
    if ((word & 0x7FFFFFFF) > 0x7F800000) return {static_cast<uint16_t>((word >> 16) | 0x40)};
    return {static_cast<uint16_t>((word + 0x7FFF + ((word >> 16) & 1)) >> 16)};
  }
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

}  // namespace brasa
