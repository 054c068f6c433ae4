#pragma once

#include <cstdint>

// One token's share of a run of columns, in each of the forms in which products read their input. kSubBlockColumns is
// that of the weights' format.
namespace brasa::cpu {

// For the formats with blocks of 256 weights: one scale, so that a whole block sums in integers.
template <int kSubBlockColumns>
struct alignas(32) WideChunk {
  static constexpr int kColumns = 256;

  int8_t codes[kColumns];
  int32_t offsets[kColumns / kSubBlockColumns];  // see Dot
  int16_t sums[kColumns / kSubBlockColumns];     // of the codes
  float scale;
};

// For the formats with shorter blocks: a scale for every 32 columns.
template <int kSubBlockColumns>
struct alignas(32) NarrowChunk {
  static constexpr int kColumns = 256;
  static constexpr int kScaleColumns = 32;

  int8_t codes[kColumns];
  int32_t offsets[kColumns / kSubBlockColumns];  // see Dot
  float sums[kColumns / kSubBlockColumns];       // of the codes, times the scale
  float scales[kColumns / kScaleColumns];
};

struct alignas(32) FloatChunk {
  static constexpr int kColumns = 64;

  float values[kColumns];
};

}  // namespace brasa::cpu
