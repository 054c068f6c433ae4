// Products with the K-quants, whose blocks hold 256 weights.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/products_wide.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/integer_tile-inl.h"
#include "backends/cpu/simd/product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brasa::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE Ints unsigned_byte(Words words, int index) {
  return hn::BitCast(kInts, hn::And(hn::ShiftRightSame(words, 8 * index), hn::Set(kWords, 0xFF)));
}

HWY_INLINE Ints signed_byte(Words words, int index) {
  return hn::ShiftRight<24>(hn::BitCast(kInts, hn::ShiftLeftSame(words, 24 - 8 * index)));
}

// Bytes `first` and `first + 1`, each widened to 16 bits.
HWY_INLINE Ints byte_pair(Words words, int first) {
  return hn::Or(unsigned_byte(words, first), hn::ShiftLeft<16>(unsigned_byte(words, first + 1)));
}

// Q4_K and Q5_K: two halves, eight 6-bit scales and minimums in 12 bytes, for Q5_K the fifth bits, then the nibbles.
template <int kBits>
struct ScaledNibbles : IntegerFormat<BlockLayout{.bytes = 16 + 32 * kBits,
                                                 .columns = 256,
                                                 .sub_block_columns = 32,
                                                 .largest_code = (1 << kBits) - 1,
                                                 .has_minimum = true}> {
  using SubBlock = typename ScaledNibbles::IntegerFormat::SubBlock;
  using Factors = typename ScaledNibbles::IntegerFormat::Factors;

  template <class Add>
  static HWY_INLINE Factors unpack(const RowGroup& rows, const Add& add) {
    const auto header = rows.four_words(0);
    const Words scales[2] = {bits(header[1], 0, 6), hn::Or(bits(header[3], 0, 4), bits(header[1], 6, 2, 4))};
    const Words minimums[2] = {bits(header[2], 0, 6), hn::Or(bits(header[3], 4, 4), bits(header[2], 6, 2, 4))};
    const auto fifth_bits = rows.eight_words(16);
    BRASA_UNROLL
    for (int pair = 0; pair < 4; ++pair) {
      const auto nibbles = rows.eight_words(16 + 32 * (kBits - 4 + pair));
      BRASA_UNROLL
      for (int index = 2 * pair; index < 2 * pair + 2; ++index) {
        const auto code = [&](int step) BRASA_INLINE_LAMBDA {
          const Words low = bits(nibbles[step], index % 2 * 4, 4);
          return kBits == 4 ? low : hn::Or(low, bits(fifth_bits[step], index, 1, 4));
        };
        add(index, SubBlock::of(code, unsigned_byte(scales[index / 4], index % 4)));
      }
    }
    return {.scale = low_half(header[0]),
            .minimum = hn::Neg(high_half(header[0])),
            .sub_minimums = {byte_pair(minimums[0], 0), byte_pair(minimums[0], 2), byte_pair(minimums[1], 0),
                             byte_pair(minimums[1], 2)}};
  }
};

// 128 bytes of nibbles, 64 of top bits, 16 signed scales, a half. Each half block is four runs of 32 weights.
struct Q6K : IntegerFormat<BlockLayout{
                 .bytes = 210, .columns = 256, .sub_block_columns = 16, .largest_code = 63, .zero = 32}> {
  template <class Add>
  static HWY_INLINE Factors unpack(const RowGroup& rows, const Add& add) {
    const auto scales = rows.four_words(192);
    BRASA_UNROLL
    for (int half = 0; half < 2; ++half) {
      const auto top_bits = rows.eight_words(128 + 32 * half);
      BRASA_UNROLL
      for (int side = 0; side < 2; ++side) {
        const auto nibbles = rows.eight_words(64 * half + 32 * side);
        BRASA_UNROLL
        for (int piece = 0; piece < 4; ++piece) {
          const int run = side + piece % 2 * 2;
          const int first_word = piece / 2 * 4;
          const int index = 8 * half + 2 * run + piece / 2;
          const auto code = [&](int step) BRASA_INLINE_LAMBDA {
            return hn::Or(bits(nibbles[first_word + step], run / 2 * 4, 4),
                          bits(top_bits[first_word + step], 2 * run, 2, 4));
          };
          add(index, SubBlock::of(code, signed_byte(scales[index / 4], index % 4)));
        }
      }
    }
    return {.scale = high_half(rows.four_words(194)[3])};
  }
};

}  // namespace

const ProductKernel kProductQ4_K = Product<ScaledNibbles<4>>::kKernel;
const ProductKernel kProductQ5_K = Product<ScaledNibbles<5>>::kKernel;
const ProductKernel kProductQ6_K = Product<Q6K>::kKernel;

}  // namespace brasa::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
