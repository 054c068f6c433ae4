#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "base/half.h"

namespace brasa {

// How a format codes a block: `weights` integers from `lowest` to `highest`, in groups that each have their own grid.
struct Coding {
  int weights;
  int group_weights;
  int lowest;
  int highest;
  std::span<const int8_t> levels;  // ascending: the only codes that a quantizer may choose, if not empty

  constexpr int groups() const { return weights / group_weights; }
};

// The values that a group's codes stand for: scale * code + offset.
struct Grid {
  float scale = 0;
  float offset = -0.0F;  // adding it changes nothing, not even the sign of a zero
};

constexpr float kLargestHalf = 65504;

// Saturates, where a cast would give an infinity.
inline Half to_half(float value) { return static_cast<Half>(std::clamp(value, -kLargestHalf, kLargestHalf)); }

// The searches for the grids that fit a block best, one for each way in which formats store their grids. Each reads
// coding.weights finite values and writes as many codes. Values beyond the reach of a format saturate.

// One group: value = scale * code.
void fit_scale(const Coding& coding, const float* values, Half& scale, int8_t* codes);

// One group: value = 2^exponent * code. Returns the exponent.
int fit_power_of_two(const Coding& coding, const float* values, int8_t* codes);

// One group: value = scale * code + offset.
void fit_scale_and_offset(const Coding& coding, const float* values, Half& scale, Half& offset, int8_t* codes);

// value = scale * group_scales[group] * code, with group scales from -limit to limit.
void fit_group_scales(const Coding& coding, const float* values, int limit, Half& scale, int8_t* group_scales,
                      int8_t* codes);

// value = scale * group_scales[group] * code - min * group_mins[group], with both integers from 0 to limit.
void fit_group_scales_and_mins(const Coding& coding, const float* values, int limit, Half& scale, Half& min,
                               uint8_t* group_scales, uint8_t* group_mins, int8_t* codes);

}  // namespace brasa
