#pragma once

#include <cstdint>

// One token's share of a run of columns, in each of the forms in which products read their input.
namespace brasa::cpu {

// For the formats with blocks of 256 weights: one scale, so that a whole block sums in integers.
struct alignas(32) WideChunk {
  static constexpr int kColumns = 256;

  int8_t codes[kColumns];
  int32_t offsets[kColumns / 16];  // see Dot
  int16_t sums[kColumns / 32];     // of the codes
  float scale;
};

// For the formats with blocks of 32 weights: a scale for each block.
struct alignas(32) NarrowChunk {
  static constexpr int kColumns = 256;

  int8_t codes[kColumns];
  int32_t offsets[kColumns / 32];  // see Dot
  float sums[kColumns / 32];       // of the codes, times the scale
  float scales[kColumns / 32];
};

struct alignas(32) FloatChunk {
  static constexpr int kColumns = 64;

  float values[kColumns];
};

}  // namespace brasa::cpu
