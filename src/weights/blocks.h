#pragma once

#include <array>
#include <cstdint>

#include "base/half.h"
#include "weights/grid_search.h"

// The quantized formats, laid out as GGUF stores them. Each has
//   kCoding               the size of the block and its groups, and the range of its codes
//   unpack(codes, grids)  writes one code for each weight and one grid for each group
//   quantize(values)      fills a zeroed block, if Brasa writes the format

namespace brasa {

// Bit fields that several formats share. A byte holds one field from each of several runs of consecutive codes, so
// that a vector shift and a mask extract a whole run.
namespace block_bits {

// Byte i holds the low 4 bits of code i in its low half and those of code i + kRun in its high half.
template <int kRun>
void unpack_nibbles(const uint8_t* bytes, int8_t* codes) {
  for (int i = 0; i < kRun; ++i) codes[i] = bytes[i] & 15;
  for (int i = 0; i < kRun; ++i) codes[i + kRun] = bytes[i] >> 4;
}

// Bit i, counted from the lowest of the first byte, is bit 4 of code i.
inline void unpack_fifth_bits(const uint8_t* bytes, int8_t* codes) {
  for (int i = 0; i < 32; ++i) codes[i] |= (bytes[i / 8] >> (i % 8) & 1) << 4;
}

// Code `index` of 256. Each half of the block has 32 bytes, and bit pair r of byte i belongs to its code 32 r + i.
inline int bit_pair(const uint8_t* bytes, int index) {
  return bytes[index / 128 * 32 + index % 32] >> (index / 32 % 4 * 2) & 3;
}

}  // namespace block_bits

// NOLINTBEGIN(readability-identifier-naming): the formats keep their GGUF names

struct BlockQ8_0 {
  // A file may hold -128 too, but quantizers never write it.
  static constexpr Coding kCoding = {.weights = 32, .group_weights = 32, .lowest = -127, .highest = 127};

  Half scale;
  int8_t signed_codes[32];

  void unpack(int8_t* codes, Grid* grids) const {
    for (int i = 0; i < 32; ++i) codes[i] = signed_codes[i];
    grids[0] = {.scale = static_cast<float>(scale)};
  }
  void quantize(const float* values);
};

struct BlockQ4_0 {
  static constexpr Coding kCoding = {.weights = 32, .group_weights = 32, .lowest = -8, .highest = 7};

  Half scale;
  uint8_t nibbles[16];  // of code + 8

  void unpack(int8_t* codes, Grid* grids) const {
    block_bits::unpack_nibbles<16>(nibbles, codes);
    for (int i = 0; i < 32; ++i) codes[i] += kCoding.lowest;
    grids[0] = {.scale = static_cast<float>(scale)};
  }
  void quantize(const float* values);
};

struct BlockQ4_1 {
  static constexpr Coding kCoding = {.weights = 32, .group_weights = 32, .lowest = 0, .highest = 15};

  Half scale;
  Half offset;
  uint8_t nibbles[16];

  void unpack(int8_t* codes, Grid* grids) const {
    block_bits::unpack_nibbles<16>(nibbles, codes);
    grids[0] = {.scale = static_cast<float>(scale), .offset = static_cast<float>(offset)};
  }
};

struct BlockQ5_0 {
  static constexpr Coding kCoding = {.weights = 32, .group_weights = 32, .lowest = -16, .highest = 15};

  Half scale;
  uint8_t fifth_bits[4];
  uint8_t nibbles[16];  // of code + 16

  void unpack(int8_t* codes, Grid* grids) const {
    block_bits::unpack_nibbles<16>(nibbles, codes);
    block_bits::unpack_fifth_bits(fifth_bits, codes);
    for (int i = 0; i < 32; ++i) codes[i] += kCoding.lowest;
    grids[0] = {.scale = static_cast<float>(scale)};
  }
  void quantize(const float* values);
};

struct BlockQ5_1 {
  static constexpr Coding kCoding = {.weights = 32, .group_weights = 32, .lowest = 0, .highest = 31};

  Half scale;
  Half offset;
  uint8_t fifth_bits[4];
  uint8_t nibbles[16];

  void unpack(int8_t* codes, Grid* grids) const {
    block_bits::unpack_nibbles<16>(nibbles, codes);
    block_bits::unpack_fifth_bits(fifth_bits, codes);
    grids[0] = {.scale = static_cast<float>(scale), .offset = static_cast<float>(offset)};
  }
  void quantize(const float* values);
};

struct BlockQ2_K {
  static constexpr Coding kCoding = {.weights = 256, .group_weights = 16, .lowest = 0, .highest = 3};

  uint8_t groups[16];  // the scale in the low nibble, the min in the high
  uint8_t bit_pairs[64];
  Half scale;
  Half min;

  void unpack(int8_t* codes, Grid* grids) const {
    for (int i = 0; i < 256; ++i) codes[i] = block_bits::bit_pair(bit_pairs, i);
    for (int group = 0; group < 16; ++group) {
      grids[group] = {.scale = static_cast<float>(scale) * (groups[group] & 15),
                      .offset = -(static_cast<float>(min) * (groups[group] >> 4))};
    }
  }
};

struct BlockQ3_K {
  static constexpr Coding kCoding = {.weights = 256, .group_weights = 16, .lowest = -4, .highest = 3};

  uint8_t third_bits[32];  // of code + 4; bit r of byte i belongs to code 32 r + i
  uint8_t bit_pairs[64];
  uint8_t scale_nibbles[8];   // of group scale + 32
  uint8_t scale_top_bits[4];  // bit pair r of byte i belongs to group 4 r + i
  Half scale;

  void unpack(int8_t* codes, Grid* grids) const {
    for (int i = 0; i < 256; ++i) {
      codes[i] = (block_bits::bit_pair(bit_pairs, i) | (third_bits[i % 32] >> (i / 32) & 1) << 2) + kCoding.lowest;
    }
    int8_t low[16];
    block_bits::unpack_nibbles<8>(scale_nibbles, low);
    for (int group = 0; group < 16; ++group) {
      const int group_scale = low[group] | (scale_top_bits[group % 4] >> (group / 4 * 2) & 3) << 4;
      grids[group] = {.scale = static_cast<float>(scale) * (group_scale - 32)};
    }
  }
  void quantize(const float* values);
};

// The eight grids of a Q4_K or Q5_K block: value = scale * group_scale * code - min * group_min.
struct KGrids {
  Half scale;
  Half min;
  // Group scales and mins have 6 bits. Bytes 0-3 hold the scales of groups 0-3 and bytes 4-7 their mins. Groups 4-7
  // keep their top 2 bits at the top of those bytes, and their low 4 in bytes 8-11: scales below, mins above.
  uint8_t packed[12];

  int group_scale(int group) const {
    return group < 4 ? packed[group] & 63 : (packed[group + 4] & 15) | (packed[group - 4] >> 6 << 4);
  }
  int group_min(int group) const {
    return group < 4 ? packed[group + 4] & 63 : (packed[group + 4] >> 4) | (packed[group] >> 6 << 4);
  }
  void unpack(Grid* grids) const {
    const auto scale_unit = static_cast<float>(scale);
    const auto min_unit = static_cast<float>(min);
    for (int group = 0; group < 8; ++group) {
      grids[group] = {.scale = scale_unit * group_scale(group), .offset = -(min_unit * group_min(group))};
    }
  }
  // Returns the block's codes.
  std::array<int8_t, 256> fit(const Coding& coding, const float* values);
};

struct BlockQ4_K {
  static constexpr Coding kCoding = {.weights = 256, .group_weights = 32, .lowest = 0, .highest = 15};

  KGrids scales;
  uint8_t nibbles[128];  // 32 bytes for each pair of groups

  void unpack(int8_t* codes, Grid* grids) const {
    for (int i = 0; i < 256; i += 64) block_bits::unpack_nibbles<32>(nibbles + i / 2, codes + i);
    scales.unpack(grids);
  }
  void quantize(const float* values);
};

struct BlockQ5_K {
  static constexpr Coding kCoding = {.weights = 256, .group_weights = 32, .lowest = 0, .highest = 31};

  KGrids scales;
  uint8_t fifth_bits[32];  // bit g of byte i belongs to code i of group g
  uint8_t nibbles[128];    // as in Q4_K

  void unpack(int8_t* codes, Grid* grids) const {
    for (int i = 0; i < 256; i += 64) block_bits::unpack_nibbles<32>(nibbles + i / 2, codes + i);
    for (int group = 0; group < 8; ++group) {
      for (int i = 0; i < 32; ++i) codes[32 * group + i] |= (fifth_bits[i] >> group & 1) << 4;
    }
    scales.unpack(grids);
  }
  void quantize(const float* values);
};

struct BlockQ6_K {
  static constexpr Coding kCoding = {.weights = 256, .group_weights = 16, .lowest = -32, .highest = 31};

  uint8_t nibbles[128];  // of code + 32; 64 bytes for each half of the block
  uint8_t top_bits[64];  // 32 bytes for each half; bit pair r of byte i belongs to that half's code 32 r + i
  int8_t group_scales[16];
  Half scale;

  void unpack(int8_t* codes, Grid* grids) const {
    for (int i = 0; i < 256; i += 128) block_bits::unpack_nibbles<64>(nibbles + i / 2, codes + i);
    for (int run = 0; run < 8; ++run) {
      for (int i = 0; i < 32; ++i) {
        codes[32 * run + i] += ((top_bits[run / 4 * 32 + i] >> (run % 4 * 2) & 3) << 4) + kCoding.lowest;
      }
    }
    const auto unit = static_cast<float>(scale);
    for (int group = 0; group < 16; ++group) grids[group] = {.scale = unit * group_scales[group]};
  }
  void quantize(const float* values);
};

// NOLINTEND(readability-identifier-naming)

static_assert(sizeof(BlockQ8_0) == 34 && sizeof(BlockQ4_0) == 18 && sizeof(BlockQ5_0) == 22 && sizeof(BlockQ5_1) == 24);
static_assert(sizeof(BlockQ4_1) == 20 && sizeof(BlockQ2_K) == 84 && sizeof(BlockQ3_K) == 110);
static_assert(sizeof(BlockQ4_K) == 144 && sizeof(BlockQ5_K) == 176 && sizeof(BlockQ6_K) == 210);

}  // namespace brasa
