#pragma once

#include <algorithm>
#include <cstddef>

#include "base/arithmetic.h"
#include "base/half.h"
#include "ops/batch.h"
#include "ops/cache_format.h"

// Where one head's keys or values lie in a page.
//
// Types of 16 bits or more are made of planes of kPlaneWidth elements a row. Keys are one plane, [dimension][position];
// values are one plane for every kPlaneWidth dimensions, [position][dimension].
//
// Quantized types are made of squares, each kPlaneWidth dimensions of the page's positions: a scale for each position,
// then the codes. A scale covers twice the values that llama.cpp's do, so a product converts its sums half as often,
// and the bits that this saves, with those of llama.cpp's minimums, make some dimensions finer.
namespace brasa::cpu {

inline constexpr int kPlaneWidth = 64;
static_assert(kPlaneWidth == kPageTokens);

enum class Side { kKeys, kValues };

// A square's codes are four bands of kBandWidth dimensions.
inline constexpr int kBands = 4;
inline constexpr int kBandWidth = kPlaneWidth / kBands;
inline constexpr int kBandCodes = kBandWidth * kPageTokens;
inline constexpr int kSquareCodes = kBands * kBandCodes;
inline constexpr int kScaleBytes = kPageTokens * sizeof(Half);

// A value is level · scale / kScaleSteps, where |level| < kScaleSteps. So a scale has the range of the values.
inline constexpr float kScaleSteps = 128;

// Nearby keys have much in common, which would use up their precision. So a key that resembles its page's first, the
// anchor, is stored less this share of the anchor as that was stored. Negative scales mark it, at no cost in bits.
inline constexpr float kAnchorShare = 0.8F;

// Four neighbours along the summed index share a word, and words along the other index share a vector.
constexpr int code_index(Side side, int dimension, int slot) {
  if (side == Side::kKeys) return (dimension / 4 * kPageTokens + slot) * 4 + dimension % 4;
  return dimension / kBandWidth * kBandCodes + (slot / 4 * kBandWidth + dimension % kBandWidth) * 4 + slot % 4;
}

// Byte products take one unsigned operand: the keys' levels, which are offset to be so, and the values' weights.
constexpr int level_offset(Side side) { return side == Side::kKeys ? 128 : 0; }

// q8_0 stores each level as a byte. The smaller types pack it: a nibble holds the sign and one of eight cells of
// magnitude, and up to two more bits each halve the cell. A band's nibbles fill the low halves of kBandCodes / 2 bytes,
// then the high ones. Bit planes follow all nibbles, and fill their bytes from bit 0 up; plane p refines band p %
// kBands.
constexpr bool is_packed(CacheType type) { return cache_format(type).is_quantized && type != CacheType::kQ8_0; }
inline constexpr int kBitPlaneBytes = kBandCodes / 8;

constexpr int bit_planes(CacheType type) {
  const int budget = kSquareCodes / 32 * cache_format(type).block_bits / 8;
  return (budget - kScaleBytes - kSquareCodes / 2) / kBitPlaneBytes;
}
constexpr int extra_bits(int planes, int band) { return (planes + kBands - 1 - band) / kBands; }

// The magnitude at a point from 0 to 8 on the scale of cells. The outer cells are wider, as suits a normal
// distribution.
inline constexpr float kInnerCell = 12;
inline constexpr float kOuterCell = 20;
inline constexpr float kOuterShift = 5 * (kOuterCell - kInnerCell);
constexpr float magnitude_at(float cells) { return std::max(kInnerCell * cells, kOuterCell * cells - kOuterShift); }

constexpr size_t square_bytes(CacheType type) {
  return kScaleBytes + (is_packed(type) ? kSquareCodes / 2 + bit_planes(type) * kBitPlaneBytes : kSquareCodes);
}

// A head that is to be quantized is padded with zeros to whole squares, and then rotated.
constexpr int stored_size(CacheType type, int head_size) {
  return cache_format(type).is_quantized ? round_up(head_size, kPlaneWidth) : head_size;
}

constexpr size_t head_bytes(CacheType type, Side side, int head_size) {
  const size_t planes = divide_up(head_size, kPlaneWidth);
  if (cache_format(type).is_quantized) return planes * square_bytes(type);
  const size_t dimensions = side == Side::kKeys ? head_size : planes * kPlaneWidth;
  return kPageTokens *
         (dimensions * cache_format(type).block_bits / 256 + (type == CacheType::kI16 ? sizeof(float) : 0));
}

// What multiplies a square is a row of floats that holds kPlaneWidth one-byte codes, their unit, and the integer that
// their sums start from. A query has two for each square: itself, and what that one's rounding left out.
inline constexpr int kOperandUnit = kPlaneWidth / sizeof(float);
inline constexpr int kOperandStart = kOperandUnit + 1;
inline constexpr int kOperandWidth = 2 * kOperandUnit;

}  // namespace brasa::cpu
