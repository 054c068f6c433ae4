// Products with the formats whose blocks hold 32 weights.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/products_narrow.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/integer_tile-inl.h"
#include "backends/cpu/simd/product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brasa::cpu::HWY_NAMESPACE {
namespace {

constexpr BlockLayout narrow_layout(int bytes, int code_bits, bool has_minimum = false) {
  return {.bytes = bytes,
          .columns = 32,
          .sub_block_columns = 32,
          .largest_code = (1 << code_bits) - 1,
          .zero = has_minimum ? 0 : 1 << (code_bits - 1),
          .has_minimum = has_minimum};
}

// Sixteen bytes hold the first 16 codes in their low nibbles and the rest in their high ones.
HWY_INLINE Words nibble_codes(const std::array<Words, 4>& nibbles, int step) {
  return bits(nibbles[step % 4], step / 4 * 4, 4);
}

// Adds 16 to each of the step's four codes whose bit in `fifth_bits` is set.
HWY_INLINE Words with_fifth_bits(Words codes, Words fifth_bits, int step) {
  const Words first_bytes = hn::Mul(hn::And(hn::Iota(kWords, 0), hn::Set(kWords, 3)), hn::Set(kWords, 0x04040404));
  const Words step_byte = hn::Add(first_bytes, hn::Set(kWords, 0x01010101U * (step / 2)));
  const auto repeated = hn::TableLookupBytes(hn::BitCast(kBytes, fifth_bits), hn::BitCast(kBytes, step_byte));
  const auto set = hn::TestBit(repeated, hn::BitCast(kBytes, hn::Set(kWords, 0x08040201U << (step % 2 * 4))));
  const auto low = hn::BitCast(kBytes, codes);
  return hn::BitCast(kWords, hn::MaskedAddOr(low, set, low, hn::Set(kBytes, 16)));
}

// A half, then the nibbles.
struct Q40 : IntegerFormat<narrow_layout(18, 4)> {
  template <class Add>
  static HWY_INLINE Factors unpack(const RowGroup& rows, const Add& add) {
    const auto nibbles = rows.four_words(2);
    add(0, SubBlock::of([&](int step) BRASA_INLINE_LAMBDA { return nibble_codes(nibbles, step); }));
    return {.scale = low_half(rows.four_words(0)[0])};
  }
};

// Q5_0 and Q5_1: a half, for Q5_1 a second, 32 fifth bits, then the nibbles.
template <bool kHasMinimum>
struct FiveBits : IntegerFormat<narrow_layout(kHasMinimum ? 24 : 22, 5, kHasMinimum)> {
  using SubBlock = typename FiveBits::IntegerFormat::SubBlock;
  using Factors = typename FiveBits::IntegerFormat::Factors;

  template <class Add>
  static HWY_INLINE Factors unpack(const RowGroup& rows, const Add& add) {
    const auto header = rows.four_words(0);
    const auto nibbles = rows.four_words(kHasMinimum ? 8 : 6);
    const Words fifth_bits =
        kHasMinimum ? header[1] : hn::Or(hn::ShiftRight<16>(header[0]), hn::ShiftLeft<16>(header[1]));
    add(0, SubBlock::of([&](int step) BRASA_INLINE_LAMBDA {
          return with_fifth_bits(nibble_codes(nibbles, step), fifth_bits, step);
        }));
    return {.scale = low_half(header[0]), .minimum = kHasMinimum ? high_half(header[0]) : hn::Zero(kFloats)};
  }
};

// A half, then signed bytes.
struct Q80 : IntegerFormat<narrow_layout(34, 8)> {
  template <class Add>
  static HWY_INLINE Factors unpack(const RowGroup& rows, const Add& add) {
    const auto bytes = rows.eight_words(2);
    add(0,
        SubBlock::of([&](int step) BRASA_INLINE_LAMBDA { return hn::Xor(bytes[step], hn::Set(kWords, 0x80808080)); }));
    return {.scale = low_half(rows.four_words(0)[0])};
  }
};

}  // namespace

const ProductKernel kProductQ4_0 = Product<Q40>::kKernel;
const ProductKernel kProductQ5_0 = Product<FiveBits<false>>::kKernel;
const ProductKernel kProductQ5_1 = Product<FiveBits<true>>::kKernel;
const ProductKernel kProductQ8_0 = Product<Q80>::kKernel;

}  // namespace brasa::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
