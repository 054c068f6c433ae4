// Vector types and the few functions that several kernels share. Like every -inl.h file, it is read once per target.
#if defined(BRASA_SIMD_VECTORS) == defined(HWY_TARGET_TOGGLE)
#ifdef BRASA_SIMD_VECTORS
#undef BRASA_SIMD_VECTORS
#else
#define BRASA_SIMD_VECTORS
#endif

#include <hwy/highway.h>

#include <bit>
#include <cstring>
#include <numbers>

#include "backends/cpu/kernels.h"

// Tiles live in registers only if every loop over them is unrolled and every lambda inlined.
#define BRASA_UNROLL _Pragma("unroll")
#define BRASA_INLINE_LAMBDA __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace brasa::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kFloats;
inline constexpr hn::ScalableTag<int32_t> kInts;
inline constexpr hn::ScalableTag<uint32_t> kWords;
inline constexpr hn::ScalableTag<int16_t> kShorts;
inline constexpr hn::ScalableTag<uint8_t> kBytes;
inline constexpr hn::ScalableTag<int8_t> kSignedBytes;
using Floats = hn::Vec<decltype(kFloats)>;
using Ints = hn::Vec<decltype(kInts)>;
using Words = hn::Vec<decltype(kWords)>;

inline constexpr int kLanes = hn::MaxLanes(kFloats);
inline constexpr int kRegisters = HWY_TARGET == HWY_AVX3_DL || HWY_ARCH_ARM_A64 ? 32 : 16;
inline constexpr int kCacheLine = 64;

// Calls function.template operator()<count>() for a count from 1 to kMost that is known only at run time.
template <int kMost, class Function>
HWY_INLINE void with_constant(int count, const Function& function) {
  if constexpr (kMost > 1) {
    if (count < kMost) return with_constant<kMost - 1>(count, function);
  }
  function.template operator()<kMost>();
}

// Calls function(vector, row) for a tile of kRows rows of kVectors vectors.
template <int kVectors, int kRows, class Function>
HWY_INLINE void for_each_in_tile(const Function& function) {
  BRASA_UNROLL
  for (int row = 0; row < kRows; ++row) {
    BRASA_UNROLL
    for (int vector = 0; vector < kVectors; ++vector) function(vector, row);
  }
}

// Calls function(offset, lanes) over `size` floats. `lanes` is kLanes except for the last, shorter piece.
template <class Function>
HWY_INLINE void for_each_vector(size_t size, const Function& function) {
  size_t at = 0;
  for (; at + kLanes <= size; at += kLanes) function(at, size_t{kLanes});
  if (at < size) function(at, size - at);
}

HWY_INLINE Floats load(const float* from, size_t lanes = kLanes) {
  return lanes == kLanes ? hn::LoadU(kFloats, from) : hn::LoadN(kFloats, from, lanes);
}

HWY_INLINE void store(Floats value, float* to, size_t lanes = kLanes) {
  lanes == kLanes ? hn::StoreU(value, kFloats, to) : hn::StoreN(value, kFloats, to, lanes);
}

HWY_INLINE Floats splat(float value) { return hn::Set(kFloats, value); }

// Any four bytes, in every lane.
HWY_INLINE Ints splat_word(const void* bytes) {
  int32_t word;
  std::memcpy(&word, bytes, sizeof word);
  return hn::Set(kInts, word);
}

HWY_INLINE float sum_of_squares(std::span<const float> values) {
  Floats sum = hn::Zero(kFloats);
  for_each_vector(values.size(), [&](size_t at, size_t lanes) BRASA_INLINE_LAMBDA {
    const Floats x = load(&values[at], lanes);
    sum = hn::MulAdd(x, x, sum);
  });
  return hn::ReduceSum(kFloats, sum);
}

// NaN if any value is, so that a fault reaches the logits: magnitudes order as their bits do, with NaN on top.
// The size is a multiple of kLanes.
HWY_INLINE float largest_magnitude(std::span<const float> values) {
  Ints largest = hn::Zero(kInts);
  for (size_t at = 0; at < values.size(); at += kLanes) {
    largest = hn::Max(largest, hn::BitCast(kInts, hn::Abs(load(&values[at]))));
  }
  return std::bit_cast<float>(hn::ReduceMax(kInts, largest));
}

// For rounding to multiples of `unit`, which is 0 if all values are.
HWY_INLINE Floats inverse_of(float unit) { return splat(unit > 0 ? 1 / unit : 0); }
HWY_INLINE Ints rounded(Floats values, Floats inverse) { return hn::NearestInt(hn::Mul(values, inverse)); }

// 2ˣ for x up to 127, within 3e-7, and exactly 0 below -126.5. It takes half the instructions of Highway's Exp, which
// softmax would otherwise spend as long in as in its products.
HWY_INLINE Floats power_of_two(Floats x) {
  const Floats lowest = splat(-127);
  x = hn::IfThenElse(hn::Lt(x, lowest), lowest, x);  // keeps a NaN
  const Floats rounder = splat(0x1.8p23F + 127);     // a sum with it has the biased exponent in its low bits
  const Floats exponent = hn::Add(x, rounder);
  const Floats rest = hn::Sub(x, hn::Sub(exponent, rounder));
  Floats power = splat(0.00132647352F);  // a minimax polynomial on [-0.5, 0.5]
  // NOLINTNEXTLINE(modernize-use-std-numbers): the fitted coefficient is near ln 2, and must not be ln 2
  for (const float coefficient : {0.00967151753F, 0.0555073377F, 0.24022242F, 0.693146978F, 1.0F})
    power = hn::MulAdd(power, rest, splat(coefficient));
  return hn::Mul(power, hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kInts, exponent))));
}

// numerator · σ(x)
HWY_INLINE Floats times_sigmoid(Floats numerator, Floats x) {
  const Floats exponent = hn::Min(splat(127), hn::Mul(x, splat(-std::numbers::log2e_v<float>)));
  return hn::Div(numerator, hn::Add(splat(1), power_of_two(exponent)));
}

HWY_INLINE Floats silu(Floats x) { return times_sigmoid(x, x); }

}  // namespace brasa::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
