// Rotates heads and rounds them to the squares of backends/cpu/cache_layout.h.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/cache_quantizer.cpp"
#include <hwy/foreach_target.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>

#include "backends/cpu/cache_layout.h"
#include "backends/cpu/simd/cache_squares-inl.h"
#include "backends/cpu/simd/entry_points-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brasa::cpu::HWY_NAMESPACE {
namespace {

// A grid turns a magnitude into a code, and that into a level. reach(n) is the nth guess at where on the grid the
// largest magnitude should fall.
struct ByteGrid {
  static constexpr int kGuesses = 8;
  static HWY_INLINE float reach(int guess) { return 127.4F - 0.7F * guess; }
  static HWY_INLINE Ints code(Floats magnitude, int /*band*/) { return hn::NearestInt(magnitude); }
  static HWY_INLINE Floats level(Ints code, int /*band*/) { return hn::ConvertTo(kFloats, code); }
};

struct PackedGrid {
  static constexpr int kGuesses = 12;
  static HWY_INLINE float reach(int guess) { return magnitude_at(8) * (0.85F + 0.015F * guess); }

  HWY_INLINE Ints code(Floats magnitude, int band) const {
    const float parts = parts_of_cell(band);
    const Floats inner = hn::Mul(magnitude, splat(parts / kInnerCell));
    const Floats outer = hn::MulAdd(magnitude, splat(parts / kOuterCell), splat(parts * kOuterShift / kOuterCell));
    return hn::ConvertTo(kInts, hn::Min(hn::Min(inner, outer), splat(8 * parts - 1)));
  }
  HWY_INLINE Floats level(Ints code, int band) const {
    const Floats cells = hn::Mul(hn::Add(hn::ConvertTo(kFloats, code), splat(0.5F)), splat(1 / parts_of_cell(band)));
    return hn::Floor(
        hn::Max(hn::Mul(cells, splat(kInnerCell)), hn::MulSub(cells, splat(kOuterCell), splat(kOuterShift))));
  }
  HWY_INLINE float parts_of_cell(int band) const { return 1 << extra_bits(planes, band); }

  int planes;
};

// kPlaneWidth values, rounded.
struct Rounded {
  std::array<int32_t, kPlaneWidth> codes;  // of the magnitudes
  float unit;                              // NaN if any value is
};

template <class Grid>
HWY_INLINE Rounded round_to(const Grid& grid, const float* values) {
  const float largest = largest_magnitude({values, kPlaneWidth});
  // Calls function(offset, magnitudes, codes, levels), with the largest magnitude scaled to `reach`.
  const auto for_each_level = [&](float reach, const auto& function) BRASA_INLINE_LAMBDA {
    const Floats scale = inverse_of(largest / reach);
    BRASA_UNROLL
    for (int at = 0; at < kPlaneWidth; at += kLanes) {
      const Floats magnitudes = hn::Mul(hn::Abs(load(values + at)), scale);
      const Ints codes = grid.code(magnitudes, at / kBandWidth);
      function(at, magnitudes, codes, grid.level(codes, at / kBandWidth));
    }
  };

  float best_reach = Grid::reach(0);
  float best_error = std::numeric_limits<float>::infinity();
  for (int guess = 0; guess < Grid::kGuesses; ++guess) {
    const float reach = Grid::reach(guess);
    Floats squares = hn::Zero(kFloats);
    for_each_level(reach, [&](int, Floats magnitudes, Ints, Floats levels) BRASA_INLINE_LAMBDA {
      squares = hn::MulAdd(hn::Sub(levels, magnitudes), hn::Sub(levels, magnitudes), squares);
    });
    const float error = hn::ReduceSum(kFloats, squares) / (reach * reach);
    best_reach = error < best_error ? reach : best_reach;
    best_error = std::min(error, best_error);
  }

  // The unit leaves the error at right angles to the values. Least squares would shrink them, and with them the scores
  // of the queries that they match best.
  Rounded result;
  Floats exact = hn::Zero(kFloats);
  Floats kept = hn::Zero(kFloats);
  for_each_level(best_reach, [&](int at, Floats magnitudes, Ints codes, Floats levels) BRASA_INLINE_LAMBDA {
    hn::StoreU(codes, kInts, &result.codes[at]);
    exact = hn::MulAdd(magnitudes, magnitudes, exact);
    kept = hn::MulAdd(magnitudes, levels, kept);
  });
  result.unit = largest / best_reach * hn::ReduceSum(kFloats, exact) / std::max(hn::ReduceSum(kFloats, kept), 1.0F);
  return result;
}

HWY_INLINE int with_sign(int code, float value) { return value < 0 ? -code : code; }

// Writes a field of `bits` bits in an array that fills the lowest field of each of `bytes` bytes, then the next.
HWY_INLINE void set_field(uint8_t* array, unsigned bytes, int bits, unsigned index, unsigned field) {
  const unsigned shift = index / bytes * bits;
  const unsigned mask = ((1U << bits) - 1) << shift;
  array[index % bytes] = (array[index % bytes] & ~mask) | (field << shift & mask);
}

template <Side kSide>
HWY_INLINE float store_bytes(const float* values, uint8_t* codes, int slot) {
  const Rounded levels = round_to(ByteGrid(), values);
  for (int i = 0; i < kPlaneWidth; ++i) {
    codes[code_index(kSide, i, slot)] = with_sign(levels.codes[i], values[i]) + level_offset(kSide);
  }
  return levels.unit;
}

template <Side kSide>
HWY_INLINE float store_packed(int planes, const float* values, uint8_t* codes, int slot) {
  const Rounded levels = round_to(PackedGrid{planes}, values);
  for (int i = 0; i < kPlaneWidth; ++i) {
    const int band = i / kBandWidth;
    const int index = code_index(kSide, i, slot) % kBandCodes;
    int bits = extra_bits(planes, band);
    set_field(codes + band * kBandCodes / 2, kBandCodes / 2, 4, index,
              levels.codes[i] >> bits | (values[i] < 0 ? 8 : 0));
    for (int plane = band; plane < planes; plane += kBands) {
      set_field(codes + kSquareCodes / 2 + plane * kBitPlaneBytes, kBitPlaneBytes, 1, index, levels.codes[i] >> --bits);
    }
  }
  return levels.unit;
}

// Stores sign · values.
template <Side kSide>
void store_in_square(CacheType type, const float* values, float sign, std::byte* square, int slot) {
  auto* codes = reinterpret_cast<uint8_t*>(square + kScaleBytes);
  const float unit = is_packed(type) ? store_packed<kSide>(bit_planes(type), values, codes, slot)
                                     : store_bytes<kSide>(values, codes, slot);
  reinterpret_cast<Half*>(square)[slot] = to_half(sign * unit * kScaleSteps);
}

using HeadPart = std::array<float, kPlaneWidth>;

// What a square of keys holds for its first position, times kAnchorShare.
HeadPart share_of_anchor(CacheType type, const std::byte* square) {
  constexpr int kOffset = level_offset(Side::kKeys);
  const std::byte* levels = square + kScaleBytes;
  HWY_ALIGN std::byte unpacked[kSquareCodes];
  if (is_packed(type)) {
    unpack_square(bit_planes(type), levels, levels, kOffset, unpacked);
    levels = unpacked;
  }
  const float unit = static_cast<float>(*reinterpret_cast<const Half*>(square)) * (kAnchorShare / kScaleSteps);
  HeadPart share;
  for (int i = 0; i < kPlaneWidth; ++i) {
    share[i] = unit * (std::to_integer<int>(levels[code_index(Side::kKeys, i, 0)]) - kOffset);
  }
  return share;
}

// Rounds values to an operand for keys, and leaves the error in their place.
void take_operand(HeadPart& values, float* operand) {
  const Rounded levels = round_to(ByteGrid(), values.data());
  std::array<int8_t, kPlaneWidth> codes;
  int sum = 0;
  for (int i = 0; i < kPlaneWidth; ++i) {
    const int code = with_sign(levels.codes[i], values[i]);
    codes[i] = static_cast<int8_t>(code);
    sum += code;
    values[i] -= code * levels.unit;
  }
  std::memcpy(operand, codes.data(), codes.size());
  operand[kOperandUnit] = levels.unit / kScaleSteps;
  operand[kOperandStart] = std::bit_cast<float>(-level_offset(Side::kKeys) * sum);
}

}  // namespace

void hadamard(std::span<float> head) {
  const size_t size = hadamard_size(static_cast<int>(head.size()));
  const Floats scale = splat(1 / std::sqrt(static_cast<float>(size)));
  const Ints lanes = hn::Iota(kInts, 0);
  for (size_t at = 0; at < head.size(); at += kLanes) {
    Floats x = hn::Mul(load(&head[at]), scale);
    BRASA_UNROLL
    for (int stride = 1; stride < kLanes; stride *= 2) {
      const Ints bit = hn::Set(kInts, stride);
      const Floats partner = hn::TableLookupLanes(x, hn::IndicesFromVec(kFloats, hn::Xor(lanes, bit)));
      x = hn::MulAdd(x, hn::IfThenElse(hn::RebindMask(kFloats, hn::TestBit(lanes, bit)), splat(-1), splat(1)), partner);
    }
    store(x, &head[at]);
  }
  for (size_t stride = kLanes; stride < size; stride *= 2) {
    for (size_t first = 0; first < head.size(); first += 2 * stride) {
      for (size_t at = first; at < first + stride; at += kLanes) {
        const Floats x = load(&head[at]);
        const Floats y = load(&head[at + stride]);
        store(hn::Add(x, y), &head[at]);
        store(hn::Sub(x, y), &head[at + stride]);
      }
    }
  }
}

void quantize_key(CacheType type, std::span<const float> key, std::byte* squares, int slot) {
  bool is_relative = slot > 0;
  for (size_t first = 0; first < key.size(); first += kPlaneWidth, squares += square_bytes(type)) {
    const auto part = key.subspan(first, kPlaneWidth);
    HeadPart difference;
    if (is_relative) {
      std::ranges::transform(share_of_anchor(type, squares), part, difference.begin(), std::minus());
      // The first square decides for all: after the rotation each is a sample of the whole head.
      is_relative = first > 0 || sum_of_squares(difference) < sum_of_squares(part);
    }
    store_in_square<Side::kKeys>(type, is_relative ? difference.data() : part.data(), is_relative ? -1 : 1, squares,
                                 slot);
  }
}

void quantize_value(CacheType type, std::span<const float> value, std::byte* squares, int slot) {
  for (size_t first = 0; first < value.size(); first += kPlaneWidth, squares += square_bytes(type)) {
    store_in_square<Side::kValues>(type, &value[first], 1, squares, slot);
  }
}

void quantize_query(std::span<float> query) {
  for (size_t first = 0; first < query.size(); first += kPlaneWidth) {
    HeadPart rest;
    std::copy_n(&query[first], kPlaneWidth, rest.begin());
    take_operand(rest, &query[first]);
    take_operand(rest, &query[first + kOperandWidth]);
  }
}

}  // namespace brasa::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
