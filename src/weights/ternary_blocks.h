#pragma once

#include <cstdint>

#include "weights/blocks.h"

// The formats of models that were trained to weights of -1, 0 and 1, or of -1 and 1. They have the members that
// blocks.h describes. A stored 3 is a code of 2.

namespace brasa {

// NOLINTBEGIN(readability-identifier-naming): the formats keep their GGUF names

struct BlockTQ1_0 {
  static constexpr Coding kCoding = {.weights = 256, .group_weights = 256, .lowest = -1, .highest = 1};

  // A byte is a fraction of 256, and its digits in base 3 are code + 1. Digit d of byte i of a run belongs to the
  // run's code d * bytes + i.
  uint8_t long_run[32];  // five digits
  uint8_t short_run[16];
  uint8_t last_run[4];  // four digits
  Half scale;

  void unpack(int8_t* codes, Grid* grids) const {
    const auto unpack_run = [&](const auto& run, int digits) {
      for (int digit = 0, power = 1; digit < digits; ++digit, power *= 3) {
        for (const uint8_t byte : run) *codes++ = (static_cast<uint8_t>(byte * power) * 3 >> 8) - 1;
      }
    };
    unpack_run(long_run, 5);
    unpack_run(short_run, 5);
    unpack_run(last_run, 4);
    grids[0] = {.scale = static_cast<float>(scale)};
  }
};

struct BlockTQ2_0 {
  static constexpr Coding kCoding = {.weights = 256, .group_weights = 256, .lowest = -1, .highest = 2};

  uint8_t bit_pairs[64];  // of code + 1
  Half scale;

  void unpack(int8_t* codes, Grid* grids) const {
    for (int i = 0; i < 256; ++i) codes[i] = block_bits::bit_pair(bit_pairs, i) - 1;
    grids[0] = {.scale = static_cast<float>(scale)};
  }
};

struct BlockQ2_0 {
  static constexpr Coding kCoding = {.weights = 64, .group_weights = 64, .lowest = -1, .highest = 2};

  Half scale;
  uint8_t bit_pairs[16];  // of code + 1, in order from the lowest

  void unpack(int8_t* codes, Grid* grids) const {
    for (int i = 0; i < 64; ++i) codes[i] = (bit_pairs[i / 4] >> (i % 4 * 2) & 3) - 1;
    grids[0] = {.scale = static_cast<float>(scale)};
  }
};

struct BlockQ1_0 {
  static constexpr Coding kCoding = {.weights = 128, .group_weights = 128, .lowest = -1, .highest = 1};

  Half scale;
  uint8_t bits[16];  // set for 1 and clear for -1, in order from the lowest

  void unpack(int8_t* codes, Grid* grids) const {
    for (int i = 0; i < 128; ++i) codes[i] = 2 * (bits[i / 8] >> (i % 8) & 1) - 1;
    grids[0] = {.scale = static_cast<float>(scale)};
  }
};

// NOLINTEND(readability-identifier-naming)

static_assert(sizeof(BlockTQ1_0) == 54 && sizeof(BlockTQ2_0) == 66);
static_assert(sizeof(BlockQ2_0) == 18 && sizeof(BlockQ1_0) == 18);

}  // namespace brasa
