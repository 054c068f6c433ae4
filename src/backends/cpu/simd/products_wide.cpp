// Products with Q4_K, Q5_K and Q6_K.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/products_wide.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/integer_tile-inl.h"
#include "backends/cpu/simd/product-inl.h"
#include "weights/blocks.h"

HWY_BEFORE_NAMESPACE();
namespace brasa::cpu::HWY_NAMESPACE {
namespace {

// Q4_K and Q5_K: two halves, eight 6-bit scales and minimums in 12 bytes, for Q5_K the fifth bits, then the nibbles.
template <class Block>
struct ScaledNibbles : WideFormat<Block> {
  using SubBlock = typename WideFormat<Block>::SubBlock;
  using Factors = typename WideFormat<Block>::Factors;

  template <class Add>
  static HWY_INLINE Factors unpack(const RowGroup& rows, const Add& add) {
    const auto header = rows.four_words(0);
    const Words scales[2] = {bits(header[1], 0, 6), hn::Or(bits(header[3], 0, 4), bits(header[1], 6, 2, 4))};
    const Words minimums[2] = {bits(header[2], 0, 6), hn::Or(bits(header[3], 4, 4), bits(header[2], 6, 2, 4))};
    const auto fifth_bits = rows.eight_words(16);
    BRASA_UNROLL
    for (int pair = 0; pair < 4; ++pair) {
      const auto nibbles = rows.eight_words(offsetof(Block, nibbles) + 32 * pair);
      BRASA_UNROLL
      for (int index = 2 * pair; index < 2 * pair + 2; ++index) {
        const auto code = [&](int step) BRASA_INLINE_LAMBDA {
          const Words low = bits(nibbles[step], index % 2 * 4, 4);
          return Block::kCoding.highest == 15 ? low : hn::Or(low, bits(fifth_bits[step], index, 1, 4));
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
struct Q6K : WideFormat<BlockQ6_K> {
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
    return {.scale = high_half(last_word(rows))};
  }
};

constexpr TypedProduct kProducts[] = {Product<ScaledNibbles<BlockQ4_K>>::of(WeightType::kQ4_K),
                                      Product<ScaledNibbles<BlockQ5_K>>::of(WeightType::kQ5_K),
                                      Product<Q6K>::of(WeightType::kQ6_K)};

}  // namespace

const ProductList kWideProducts = kProducts;

}  // namespace brasa::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
