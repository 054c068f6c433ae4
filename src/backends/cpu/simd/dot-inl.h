// All that an instruction set contributes to integer products: multiplying four weight codes in each lane by four
// activation codes, and summing.
#if defined(BRASA_SIMD_DOT) == defined(HWY_TARGET_TOGGLE)
#ifdef BRASA_SIMD_DOT
#undef BRASA_SIMD_DOT
#else
#define BRASA_SIMD_DOT
#endif

#include <algorithm>
#include <bit>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brasa::cpu::HWY_NAMESPACE {

inline constexpr int kLargestActivation = 127;

// Weight codes run from kLowest to kHighest, and are given as bytes with kBias added.
//
// A run starts from start(offset), takes at most kRunSteps steps, and is widened to 32 bits. `offset` is minus the sum
// of the run's activations, as offset_of gives it; it takes the bias out at no cost per step.
template <int kLowest, int kHighest>
struct Dot {
#if HWY_TARGET == HWY_AVX2
  // AVX2 multiplies bytes into pairs of 16-bit sums, and widening those costs as much as the multiply. So a run stays
  // in 16 bits for as long as its result fits; on the way it may wrap. Codes of more than six bits would need an offset
  // for every step or two, so they are kept signed, and their sign is moved to the activations.
  static constexpr bool kSigned = kLowest < -32;
  static constexpr int kRunSteps =
      std::bit_floor(unsigned{INT16_MAX / (2 * std::max(-kLowest, kHighest) * kLargestActivation)});
#else
  static constexpr bool kSigned = false;
  static constexpr int kRunSteps = 8;
#endif
  static constexpr int kBias = kSigned || kLowest == 0 ? 0 : std::bit_ceil(unsigned{-kLowest});
  static constexpr int kBiasShift = std::countr_zero(unsigned{kBias}) % 32;

#if HWY_TARGET == HWY_AVX2
  static HWY_INLINE Ints prepare_scale(Ints scale) {
    return hn::BitCast(kInts, hn::DupEven(hn::BitCast(kShorts, scale)));
  }
  static HWY_INLINE Ints start(int32_t offset) {
    if (kBias == 0) return hn::Zero(kInts);
    return {_mm256_slli_epi16(_mm256_set1_epi32(offset), kBiasShift)};
  }
  static HWY_INLINE Ints step(Ints run, Words codes, Ints activations) {
    const __m256i products =
        kSigned ? _mm256_maddubs_epi16(_mm256_abs_epi8(codes.raw), _mm256_sign_epi8(activations.raw, codes.raw))
                : _mm256_maddubs_epi16(codes.raw, activations.raw);
    run.raw = _mm256_add_epi16(run.raw, products);
    asm("" : "+x"(run.raw));  // or the optimizer reorders the additions into a tree that spills
    return run;
  }
  static HWY_INLINE Ints widen(Ints run, Ints scale) { return {_mm256_madd_epi16(run.raw, scale.raw)}; }
  static HWY_INLINE Ints widen(Ints run) { return widen(run, hn::Set(kInts, 0x00010001)); }
#else
  static HWY_INLINE Ints prepare_scale(Ints scale) { return scale; }
  static HWY_INLINE Ints start(int32_t offset) {
    return kBias == 0 ? hn::Zero(kInts) : hn::ShiftLeft<kBiasShift>(hn::Set(kInts, offset));
  }
  static HWY_INLINE Ints step(Ints run, Words codes, Ints activations) {
    return hn::SumOfMulQuadAccumulate(kInts, hn::BitCast(kBytes, codes), hn::BitCast(kSignedBytes, activations), run);
  }
  static HWY_INLINE Ints widen(Ints run, Ints scale) { return hn::Mul(run, scale); }
  static HWY_INLINE Ints widen(Ints run) { return run; }
#endif
};

// In each lane: sums + the dot product of a and b, as pairs of 16-bit integers.
HWY_INLINE Ints add_pair_products(Ints sums, Ints a, Ints b) {
#if HWY_TARGET == HWY_AVX3_DL
  asm("vpdpwssd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));  // the optimizer splits the intrinsic in two
  return sums;
#else
  return hn::Add(sums, hn::WidenMulPairwiseAdd(kInts, hn::BitCast(kShorts, a), hn::BitCast(kShorts, b)));
#endif
}

// The offset of a run, from the sums of its activations in bytes 0 and 1, and in bytes 2 and 3, of every step.
HWY_INLINE int32_t offset_of(int front_sum, int back_sum) {
  if (HWY_TARGET != HWY_AVX2) return -front_sum - back_sum;
  return static_cast<int32_t>(static_cast<uint16_t>(-front_sum) | static_cast<uint32_t>(-back_sum) << 16);
}

}  // namespace brasa::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
