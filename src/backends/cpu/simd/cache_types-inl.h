// The cache types of 16 bits or more. Each type supplies
//   Cell, Sums, right() and step(): the arithmetic of a product with a plane, a Cell being kPerCell numbers;
//   store_key and store_value;
//   encode_query and encode_weights, which turn a row of floats into the product's left operand, in place;
//   scores and finish_values, which turn its sums back into floats.
#if defined(BRASA_SIMD_CACHE_TYPES) == defined(HWY_TARGET_TOGGLE)
#ifdef BRASA_SIMD_CACHE_TYPES
#undef BRASA_SIMD_CACHE_TYPES
#else
#define BRASA_SIMD_CACHE_TYPES
#endif

#include <algorithm>
#include <cmath>

#include "backends/cpu/cache_layout.h"
#include "backends/cpu/simd/dot-inl.h"
#include "base/arithmetic.h"
#include "weights/grid_search.h"

HWY_BEFORE_NAMESPACE();
namespace brasa::cpu::HWY_NAMESPACE {

HWY_INLINE Floats widened(const float* from) { return load(from); }
HWY_INLINE Floats widened(const Half* from) {
  const hn::Rebind<hwy::float16_t, decltype(kFloats)> halves;
  const Floats values = hn::PromoteTo(kFloats, hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(from)));
  if constexpr (HWY_TARGET != HWY_SSE2) return values;
  // Without F16C, Highway turns a NaN into a large number, which would hide a fault.
  return hn::IfThenElse(hn::Gt(hn::Abs(values), splat(kLargestHalf)), hn::NaN(kFloats), values);
}
HWY_INLINE Floats widened(const BFloat* from) {
  const hn::Rebind<hwy::bfloat16_t, decltype(kFloats)> halves;
  return hn::PromoteTo(kFloats, hn::LoadU(halves, reinterpret_cast<const hwy::bfloat16_t*>(from)));
}

template <class Element>
struct FloatCache {
  using Cell = Element;
  using Sums = Floats;
  static constexpr int kPerCell = 1;

  static HWY_INLINE Floats right(const Cell* cells) { return widened(cells); }
  static HWY_INLINE Floats step(Floats sums, const float* left, Floats right) {
    return hn::MulAdd(splat(*left), right, sums);
  }

  static HWY_INLINE void store_key(std::span<const float> key, Cell* plane, int slot) {
    for (size_t i = 0; i < key.size(); ++i) plane[i * kPlaneWidth + slot] = to_cell(key[i]);
  }
  static HWY_INLINE void store_value(std::span<const float> value, Cell* planes, int slot) {
    for (size_t first = 0; first < value.size(); first += kPlaneWidth) {
      Cell* row = planes + first * kPageTokens + slot * kPlaneWidth;
      const size_t count = std::min<size_t>(kPlaneWidth, value.size() - first);
      for (size_t i = 0; i < count; ++i) row[i] = to_cell(value[first + i]);
    }
  }

  static HWY_INLINE void encode_query(std::span<float> /*query*/) {}
  static HWY_INLINE Floats scores(Floats sums, const float* /*query*/, const Cell* /*plane*/, int /*size*/,
                                  int /*slot*/) {
    return sums;
  }
  static HWY_INLINE float encode_weights(std::span<float> /*weights*/, const Cell* const* /*pages*/, int /*size*/) {
    return 1;
  }
  static HWY_INLINE void finish_values(std::span<float> /*sums*/, float /*unit*/) {}

 private:
  static HWY_INLINE Cell to_cell(float value) {
    if constexpr (std::is_same_v<Cell, Half>) {
      return to_half(value);
    } else if constexpr (std::is_same_v<Cell, BFloat>) {
      return BFloat::from(value);
    } else {
      return value;
    }
  }
};

// 16-bit integers, two to a cell, with a scale for each position after the planes. They multiply twice as fast as
// floats and need no conversion, and the scales are chosen to use all of a 32-bit sum without overflowing it:
//  - a query and a key are scaled by their lengths, whose product bounds theirs;
//  - values keep 14 bits, and the weights of a segment add up to at most the other 18.
// The rounding errors are about those of half-precision floats.
struct IntegerCache {
  using Cell = int32_t;
  using Sums = Ints;
  static constexpr int kPerCell = 2;

  static HWY_INLINE Ints right(const Cell* cells) { return hn::LoadU(kInts, cells); }
  static HWY_INLINE Ints step(Ints sums, const float* left, Ints right) {
    return add_pair_products(sums, splat_word(left), right);
  }

  static HWY_INLINE void store_key(std::span<const float> key, Cell* plane, int slot) {
    const float unit = length_unit(key);
    for (size_t at = 0; at < key.size(); at += kLanes) {
      Cell pairs[kLanes / 2];
      store_shorts(rounded(load(&key[at]), inverse_of(unit)), pairs);
      for (int pair = 0; pair < kLanes / 2; ++pair) plane[(at / 2 + pair) * kPlaneWidth + slot] = pairs[pair];
    }
    plane[key_scales(key.size()) + slot] = std::bit_cast<Cell>(unit);
  }

  static HWY_INLINE void store_value(std::span<const float> value, Cell* planes, int slot) {
    const float unit = largest_magnitude(value) / kLargestValue;
    const int shift = slot % 2 * 16;
    const Ints own_half = hn::Set(kInts, static_cast<int32_t>(0xFFFFU << shift));
    for (size_t at = 0; at < value.size(); at += kLanes) {
      Cell* cells = planes + (at / kPlaneWidth * kPageTokens + slot) / 2 * kPlaneWidth + at % kPlaneWidth;
      const Ints codes = hn::ShiftLeftSame(rounded(load(&value[at]), inverse_of(unit)), shift);
      hn::StoreU(hn::BitwiseIfThenElse(own_half, codes, right(cells)), kInts, cells);
    }
    planes[value_scales(value.size()) + slot] = std::bit_cast<Cell>(unit);
  }

  // The codes fill the first half of the row, and the scale goes last.
  static HWY_INLINE void encode_query(std::span<float> query) {
    const float unit = length_unit(query);
    encode_in_place(query, unit);
    query.back() = unit;
  }

  static HWY_INLINE Floats scores(Floats sums, const float* query, const Cell* plane, int size, int slot) {
    const Floats units = hn::Mul(hn::BitCast(kFloats, right(plane + key_scales(size) + slot)), splat(query[size - 1]));
    return hn::Mul(hn::ConvertTo(kFloats, hn::BitCast(kInts, sums)), units);
  }

  // `weights` are those of the visible positions, and zeros follow them. Returns the unit of the sums.
  static HWY_INLINE float encode_weights(std::span<float> weights, const Cell* const* pages, int size) {
    Floats sum = hn::Zero(kFloats);
    Floats largest = hn::Zero(kFloats);
    for_each_vector(weights.size(), [&](size_t at, size_t lanes) BRASA_INLINE_LAMBDA {
      const Cell* units = pages[at / kPageTokens] + value_scales(size) + at % kPageTokens;
      const Floats scaled = hn::Mul(load(&weights[at]), load(reinterpret_cast<const float*>(units), lanes));
      store(scaled, &weights[at]);
      sum = hn::Add(sum, scaled);
      largest = hn::Max(largest, scaled);
    });
    const float unit =
        std::max(hn::ReduceSum(kFloats, sum) / kLargestWeightSum, hn::ReduceMax(kFloats, largest) / INT16_MAX);
    const size_t encoded = round_up(weights.size(), kLanes);
    encode_in_place({weights.data(), encoded}, unit);
    std::fill(weights.data() + encoded / 2, weights.data() + std::min<size_t>(encoded, kSegmentTokens / 2), 0.0F);
    return unit;
  }

  static HWY_INLINE void finish_values(std::span<float> sums, float unit) {
    for (size_t at = 0; at < sums.size(); at += kLanes) {
      store(hn::Mul(hn::ConvertTo(kFloats, hn::BitCast(kInts, load(&sums[at]))), splat(unit)), &sums[at]);
    }
  }

 private:
  // Both leave room for rounding: up to half a unit in each of thousands of dimensions, and in each of a segment's
  // weights.
  static constexpr float kLargestLength = 46000;
  static constexpr float kLargestWeightSum = 262000;
  static constexpr float kLargestValue = 8191;

  static HWY_INLINE size_t key_scales(size_t size) { return size / 2 * kPlaneWidth; }
  static HWY_INLINE size_t value_scales(size_t size) { return round_up(size, kPlaneWidth) * kPageTokens / 2; }

  // NaN if any value is: std::max keeps its first argument then.
  static HWY_INLINE float length_unit(std::span<const float> values) {
    return std::max(std::sqrt(sum_of_squares(values)) / kLargestLength, largest_magnitude(values) / INT16_MAX);
  }

  static HWY_INLINE void store_shorts(Ints codes, void* to) {
    const hn::Rebind<int16_t, decltype(kInts)> shorts;
    hn::StoreU(hn::DemoteTo(shorts, codes), shorts, static_cast<int16_t*>(to));
  }

  static HWY_INLINE void encode_in_place(std::span<float> values, float unit) {
    const Floats inverse = inverse_of(unit);
    for (size_t at = 0; at < values.size(); at += kLanes)
      store_shorts(rounded(load(&values[at]), inverse), &values[at / 2]);
  }
};

// Calls function.template operator()<Cache>() with the one that implements this type, or else quantized().
template <class Function, class Quantized>
HWY_INLINE void with_cache(CacheType type, const Function& function, const Quantized& quantized) {
  switch (type) {
    case CacheType::kI16:
      return function.template operator()<IntegerCache>();
    case CacheType::kF16:
      return function.template operator()<FloatCache<Half>>();
    case CacheType::kBF16:
      return function.template operator()<FloatCache<BFloat>>();
    case CacheType::kF32:
      return function.template operator()<FloatCache<float>>();
    default:
      return quantized();
  }
}

}  // namespace brasa::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
