// Takes apart the words of a RowGroup. Every function works within each row's 32 bits.
#if defined(BRASA_SIMD_BIT_FIELDS) == defined(HWY_TARGET_TOGGLE)
#ifdef BRASA_SIMD_BIT_FIELDS
#undef BRASA_SIMD_BIT_FIELDS
#else
#define BRASA_SIMD_BIT_FIELDS
#endif

#include <array>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brasa::cpu::HWY_NAMESPACE {

using Bytes = hn::Vec<decltype(kBytes)>;
using ByteMask = hn::Mask<decltype(kBytes)>;

HWY_INLINE Bytes as_bytes(Words words) { return hn::BitCast(kBytes, words); }
HWY_INLINE Words as_words(Bytes bytes) { return hn::BitCast(kWords, bytes); }
HWY_INLINE Words every_byte(int value) { return as_words(hn::Set(kBytes, static_cast<uint8_t>(value))); }
HWY_INLINE Words add_bytes(Words a, Words b) { return as_words(hn::Add(as_bytes(a), as_bytes(b))); }

// Moves bit `from` to bit `to`.
HWY_INLINE Words moved(Words words, int from, int to) {
  return from > to ? hn::ShiftRightSame(words, from - to) : hn::ShiftLeftSame(words, to - from);
}

// In every byte: the `count` bits from bit `from`, moved to bit `to`.
HWY_INLINE Words bits(Words words, int from, int count, int to = 0) {
  return hn::And(moved(words, from, to), every_byte(((1 << count) - 1) << to));
}

// The `count` bits from bit `from` of the whole word, moved to bit `to`.
HWY_INLINE Words field(Words words, int from, int count, int to = 0) {
  return hn::And(moved(words, from, to), hn::Set(kWords, ((1U << count) - 1) << to));
}

HWY_INLINE Ints unsigned_byte(Words words, int index) { return hn::BitCast(kInts, field(words, 8 * index, 8)); }

HWY_INLINE Ints signed_byte(Words words, int index) {
  return hn::ShiftRight<24>(hn::BitCast(kInts, hn::ShiftLeftSame(words, 24 - 8 * index)));
}

// Bytes `first` and `first + 1`, each widened to 16 bits.
HWY_INLINE Ints byte_pair(Words words, int first) {
  return hn::BitCast(kInts, hn::Or(field(words, 8 * first, 8), field(words, 8 * first + 8, 8, 16)));
}

// The word that starts halfway through `low`.
HWY_INLINE Words straddling(Words low, Words high) { return hn::Or(hn::ShiftRight<16>(low), hn::ShiftLeft<16>(high)); }

// Byte i of the result is the byte of `words` that byte i of `indices` names.
HWY_INLINE Words shuffled(Words words, uint32_t indices) {
#if HWY_TARGET == HWY_SSE2  // which cannot shuffle bytes
  Words result = hn::Zero(kWords);
  BRASA_UNROLL
  for (int to = 0; to < 32; to += 8) result = hn::Or(result, field(words, 8 * (indices >> to & 3), 8, to));
  return result;
#else
  const Words first_bytes = hn::Mul(hn::And(hn::Iota(kWords, 0), hn::Set(kWords, 3)), every_byte(4));
  return as_words(hn::TableLookupBytes(as_bytes(words), as_bytes(hn::Add(first_bytes, hn::Set(kWords, indices)))));
#endif
}

HWY_INLINE Words repeated_byte(Words words, int index) { return shuffled(words, 0x01010101U * index); }

// For each of a step's four codes, whether its bit is set, in words that hold a bit for each of 32 codes.
HWY_INLINE ByteMask step_bits(Words words, int step) {
  return hn::TestBit(as_bytes(repeated_byte(words, step / 2)),
                     as_bytes(hn::Set(kWords, 0x08040201U << (step % 2 * 4))));
}

#if HWY_TARGET == HWY_AVX3_DL
// Byte i of the result is the eight bits from the one that byte i of `starts` names.
HWY_INLINE Words bytes_at_bits(Words words, uint32_t starts) {
  const uint64_t both_rows = starts | uint64_t{starts + 0x20202020} << 32;
  return {_mm512_multishift_epi64_epi8(_mm512_set1_epi64(static_cast<int64_t>(both_rows)), words.raw)};
}
#endif

// Four consecutive fields of kBits from bit `from`, one in each byte.
template <int kBits>
HWY_INLINE Words spread_fields(Words words, int from = 0) {
#if HWY_TARGET == HWY_AVX3_DL
  return bits(bytes_at_bits(words, 0x01010101U * from + 0x03020100U * kBits), 0, kBits);
#else
  constexpr uint32_t kLowFields = 0x00010001U * ((1 << kBits) - 1);
  const Words pairs = hn::Or(field(words, from, 2 * kBits), field(words, from + 2 * kBits, 2 * kBits, 16));
  const Words raised = hn::ShiftLeft<8 - kBits>(pairs);
  if (kBits <= 4) return bits(hn::Or(pairs, raised), 0, kBits);
  return hn::Or(hn::And(pairs, hn::Set(kWords, kLowFields)), hn::And(raised, hn::Set(kWords, kLowFields << 8)));
#endif
}

// kBytesInRun bytes hold their first codes in the low nibbles, and as many more in the high ones.
template <int kBytesInRun = 16>
HWY_INLINE Words nibble_codes(const Words* run, int step) {
  constexpr int kRunWords = kBytesInRun / 4;
  return bits(run[step % kRunWords], step / kRunWords * 4, 4);
}

// Visits the 256 bit pairs of Q2_K, Q3_K and TQ2_0: function(run, pairs) for each run of 32, where pairs(step) gives
// four.
template <class Rows, class Function>
HWY_INLINE void for_each_run_of_bit_pairs(const Rows& rows, int offset, const Function& function) {
  BRASA_UNROLL
  for (int half = 0; half < 2; ++half) {
    const auto words = rows.eight_words(offset + 32 * half);
    BRASA_UNROLL
    for (int run = 0; run < 4; ++run) {
      function(4 * half + run, [&](int step) BRASA_INLINE_LAMBDA { return bits(words[step], 2 * run, 2); });
    }
  }
}

}  // namespace brasa::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
