#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "weights/blocks.h"
#include "weights/codebooks.h"

// The formats whose stored bits index a table in codebooks.h. They have the members that blocks.h describes, and their
// codes are the table's values.

namespace brasa {

namespace block_bits {

template <int kRun>
void unpack_levels(const std::array<int8_t, 16>& levels, const uint8_t* bytes, int8_t* codes) {
  unpack_nibbles<kRun>(bytes, codes);
  for (int i = 0; i < 2 * kRun; ++i) codes[i] = levels[codes[i]];
}

// Negates the values whose bit in `signs` is set.
template <class Book>
void unpack_vector(const Book& book, int entry, unsigned signs, int8_t* codes) {
  for (int i = 0; i < Book::kVectorWidth; ++i) codes[i] = book.value(entry, i) * ((signs >> i & 1) != 0 ? -1 : 1);
}

// Seven signs are stored, and the eighth makes the number of minus signs even.
inline unsigned even_signs(unsigned bits) { return (bits & 127) | (std::popcount(bits & 127) & 1) << 7; }

// Nibble `index`, counting each byte's low one first.
inline int nibble(const uint8_t* bytes, int index) { return bytes[index / 2] >> (index % 2 * 4) & 15; }

// A word that is aligned to two bytes.
inline uint32_t word(const uint16_t* halves) { return halves[0] | uint32_t{halves[1]} << 16; }

// Group scales are odd multiples of a fraction of the block's.
inline Grid odd_grid(Half scale, int group_scale, float fraction) {
  return {.scale = static_cast<float>(scale) * (2 * group_scale + 1) * fraction};
}

}  // namespace block_bits

// NOLINTBEGIN(readability-identifier-naming): the formats keep their GGUF names

struct BlockIQ4_NL {
  static constexpr Coding kCoding = {
      .weights = 32, .group_weights = 32, .lowest = -127, .highest = 113, .levels = kIq4Levels};

  Half scale;
  uint8_t nibbles[16];

  void unpack(int8_t* codes, Grid* grids) const {
    block_bits::unpack_levels<16>(kIq4Levels, nibbles, codes);
    grids[0] = {.scale = static_cast<float>(scale)};
  }
  void quantize(const float* values);
};

struct BlockIQ4_XS {
  static constexpr Coding kCoding = {
      .weights = 256, .group_weights = 32, .lowest = -127, .highest = 113, .levels = kIq4Levels};

  Half scale;
  uint16_t scale_top_bits;   // of group scale + 32, two for each group
  uint8_t scale_nibbles[4];  // its low bits
  uint8_t nibbles[128];      // 16 bytes for each group

  void unpack(int8_t* codes, Grid* grids) const {
    for (int group = 0; group < 8; ++group) {
      block_bits::unpack_levels<16>(kIq4Levels, nibbles + 16 * group, codes + 32 * group);
      const int group_scale = block_bits::nibble(scale_nibbles, group) | (scale_top_bits >> (2 * group) & 3) << 4;
      grids[group] = {.scale = static_cast<float>(scale) * (group_scale - 32)};
    }
  }
  void quantize(const float* values);
};

struct BlockMXFP4 {
  static constexpr int8_t kAscendingLevels[] = {-12, -8, -6, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6, 8, 12};
  static constexpr Coding kCoding = {
      .weights = 32, .group_weights = 32, .lowest = -12, .highest = 12, .levels = kAscendingLevels};

  uint8_t exponent;  // of the scale, plus 128
  uint8_t nibbles[16];

  void unpack(int8_t* codes, Grid* grids) const {
    block_bits::unpack_levels<16>(kFp4Levels, nibbles, codes);
    grids[0] = {.scale = std::ldexp(1.0F, exponent - 128)};
  }
  void quantize(const float* values);
};

struct BlockNVFP4 {
  static constexpr Coding kCoding = {.weights = 64, .group_weights = 16, .lowest = -12, .highest = 12};

  uint8_t group_scales[4];  // twice the scale, as an unsigned E4M3 float whose NaN, 0x7F, reads as zero
  uint8_t nibbles[32];      // 8 bytes for each group

  void unpack(int8_t* codes, Grid* grids) const {
    for (int group = 0; group < 4; ++group) {
      block_bits::unpack_levels<8>(kFp4Levels, nibbles + 8 * group, codes + 16 * group);
      const int bits = group_scales[group] == 0x7F ? 0 : group_scales[group] & 0x7F;
      const int eighths = bits < 8 ? 2 * bits : (8 + bits % 8) << (bits / 8);
      grids[group] = {.scale = eighths * 0x1p-11F};
    }
  }
};

struct BlockIQ3_S {
  static constexpr Coding kCoding = {.weights = 256, .group_weights = 32, .lowest = -15, .highest = 15};

  Half scale;
  uint8_t entries[64];
  uint8_t ninth_bits[8];  // of the entries
  uint8_t signs[32];
  uint8_t group_scales[4];  // nibbles

  void unpack(int8_t* codes, Grid* grids) const {
    for (int i = 0; i < 64; ++i) {
      const int entry = entries[i] | (ninth_bits[i / 8] >> (i % 8) & 1) << 8;
      block_bits::unpack_vector(kIq3SCodebook, entry, block_bits::nibble(signs, i), codes + 4 * i);
    }
    for (int g = 0; g < 8; ++g) grids[g] = block_bits::odd_grid(scale, block_bits::nibble(group_scales, g), 1);
  }
};

struct BlockIQ3_XXS {
  static constexpr Coding kCoding = {.weights = 256, .group_weights = 32, .lowest = -62, .highest = 62};

  Half scale;
  uint8_t entries[64];
  uint16_t signs_and_scales[8][2];  // for each group, four times 7 signs and then 4 bits of scale

  void unpack(int8_t* codes, Grid* grids) const {
    for (int group = 0; group < 8; ++group) {
      const uint32_t bits = block_bits::word(signs_and_scales[group]);
      for (int i = 0; i < 8; ++i) {
        const unsigned signs = block_bits::even_signs(bits >> (i / 2 * 7)) >> (i % 2 * 4);
        block_bits::unpack_vector(kIq3XxsCodebook, entries[8 * group + i], signs, codes + 32 * group + 4 * i);
      }
      grids[group] = block_bits::odd_grid(scale, bits >> 28, 0.25F);
    }
  }
};

struct BlockIQ2_S {
  static constexpr Coding kCoding = {.weights = 256, .group_weights = 16, .lowest = -43, .highest = 43};

  Half scale;
  uint8_t entries[32];
  uint8_t signs[32];
  uint8_t top_bits[8];      // two for each entry
  uint8_t group_scales[8];  // nibbles

  void unpack(int8_t* codes, Grid* grids) const {
    for (int i = 0; i < 32; ++i) {
      const int entry = entries[i] | (top_bits[i / 4] >> (i % 4 * 2) & 3) << 8;
      block_bits::unpack_vector(kIq2SCodebook, entry, signs[i], codes + 8 * i);
    }
    for (int g = 0; g < 16; ++g) grids[g] = block_bits::odd_grid(scale, block_bits::nibble(group_scales, g), 0.125F);
  }
};

struct BlockIQ2_XS {
  static constexpr Coding kCoding = {.weights = 256, .group_weights = 16, .lowest = -43, .highest = 43};

  Half scale;
  uint16_t vectors[32];     // 9 bits of entry, then 7 signs
  uint8_t group_scales[8];  // nibbles

  void unpack(int8_t* codes, Grid* grids) const {
    for (int i = 0; i < 32; ++i) {
      const unsigned signs = block_bits::even_signs(vectors[i] >> 9);
      block_bits::unpack_vector(kIq2XsCodebook, vectors[i] & 511, signs, codes + 8 * i);
    }
    for (int g = 0; g < 16; ++g) grids[g] = block_bits::odd_grid(scale, block_bits::nibble(group_scales, g), 0.125F);
  }
};

struct BlockIQ2_XXS {
  static constexpr Coding kCoding = {.weights = 256, .group_weights = 32, .lowest = -43, .highest = 43};

  Half scale;
  struct {
    uint8_t entries[4];
    uint16_t signs_and_scale[2];  // as in IQ3_XXS
  } groups[8];

  void unpack(int8_t* codes, Grid* grids) const {
    for (int group = 0; group < 8; ++group) {
      const uint32_t bits = block_bits::word(groups[group].signs_and_scale);
      for (int i = 0; i < 4; ++i) {
        const unsigned signs = block_bits::even_signs(bits >> (7 * i));
        block_bits::unpack_vector(kIq2XxsCodebook, groups[group].entries[i], signs, codes + 32 * group + 8 * i);
      }
      grids[group] = block_bits::odd_grid(scale, bits >> 28, 0.125F);
    }
  }
};

// A vector of IQ1_S or IQ1_M is shifted up or down by an eighth. Their codes count eighths.
inline void unpack_shifted_vector(int entry, bool down, int8_t* codes) {
  for (int i = 0; i < 8; ++i) codes[i] = 8 * kIq1Codebook.value(entry, i) + (down ? -1 : 1);
}

struct BlockIQ1_S {
  static constexpr Coding kCoding = {.weights = 256, .group_weights = 32, .lowest = -9, .highest = 9};

  Half scale;
  uint8_t entries[32];
  uint16_t groups[8];  // the top 3 bits of four entries, 3 bits of scale, and whether the shift is down

  void unpack(int8_t* codes, Grid* grids) const {
    for (int i = 0; i < 32; ++i) {
      const int group = groups[i / 4];
      unpack_shifted_vector(entries[i] | (group >> (i % 4 * 3) & 7) << 8, group >> 15 != 0, codes + 8 * i);
    }
    for (int g = 0; g < 8; ++g) grids[g] = block_bits::odd_grid(scale, groups[g] >> 12 & 7, 0.125F);
  }
};

struct BlockIQ1_M {
  static constexpr Coding kCoding = {.weights = 256, .group_weights = 16, .lowest = -9, .highest = 9};

  uint8_t entries[32];
  uint8_t top_nibbles[16];  // each is the top 3 bits of an entry, and whether its shift is down
  uint16_t scales[4];       // each is four group scales of 3 bits, and 4 bits of the block's half

  void unpack(int8_t* codes, Grid* grids) const {
    for (int i = 0; i < 32; ++i) {
      const int top = block_bits::nibble(top_nibbles, i);
      unpack_shifted_vector(entries[i] | (top & 7) << 8, top >= 8, codes + 8 * i);
    }
    uint16_t half = 0;
    for (int i = 0; i < 4; ++i) half |= scales[i] >> 12 << (4 * i);
    for (int g = 0; g < 16; ++g) {
      grids[g] = block_bits::odd_grid(std::bit_cast<Half>(half), scales[g / 4] >> (g % 4 * 3) & 7, 0.125F);
    }
  }
};

// NOLINTEND(readability-identifier-naming)

static_assert(sizeof(BlockIQ4_NL) == 18 && sizeof(BlockIQ4_XS) == 136);
static_assert(sizeof(BlockMXFP4) == 17 && sizeof(BlockNVFP4) == 36);
static_assert(sizeof(BlockIQ3_S) == 110 && sizeof(BlockIQ3_XXS) == 98);
static_assert(sizeof(BlockIQ2_S) == 82 && sizeof(BlockIQ2_XS) == 74 && sizeof(BlockIQ2_XXS) == 66);
static_assert(sizeof(BlockIQ1_S) == 50 && sizeof(BlockIQ1_M) == 56);

}  // namespace brasa
