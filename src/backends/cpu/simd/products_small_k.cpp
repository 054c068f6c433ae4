// Products with Q2_K and Q3_K.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/products_small_k.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/integer_tile-inl.h"
#include "backends/cpu/simd/product-inl.h"
#include "weights/blocks.h"

HWY_BEFORE_NAMESPACE();
namespace brasa::cpu::HWY_NAMESPACE {
namespace {

struct Q2K : WideFormat<BlockQ2_K> {
  template <class Add>
  static HWY_INLINE Factors unpack(const RowGroup& rows, const Add& add) {
    const auto groups = rows.four_words(offsetof(BlockQ2_K, groups));
    for_each_run_of_bit_pairs(
        rows, offsetof(BlockQ2_K, bit_pairs), [&](int run, const auto& pairs) BRASA_INLINE_LAMBDA {
          BRASA_UNROLL
          for (int index = 2 * run; index < 2 * run + 2; ++index) {
            const auto code = [&](int step) BRASA_INLINE_LAMBDA { return pairs(index % 2 * 4 + step); };
            add(index, SubBlock::of(code, hn::BitCast(kInts, field(groups[index / 4], index % 4 * 8, 4))));
          }
        });
    const Words halves = last_word(rows);
    Factors factors = {.scale = low_half(halves), .minimum = hn::Neg(high_half(halves))};
    BRASA_UNROLL
    for (int pair = 0; pair < 8; ++pair)
      factors.sub_minimums[pair] = byte_pair(bits(groups[pair / 2], 4, 4), pair % 2 * 2);
    return factors;
  }
};

struct Q3K : WideFormat<BlockQ3_K> {
  template <class Add>
  static HWY_INLINE Factors unpack(const RowGroup& rows, const Add& add) {
    const auto tail = rows.four_words(kBlockBytes - 16);  // two bytes of codes, twelve of scales, the half
    const Words scale_nibbles[2] = {straddling(tail[0], tail[1]), straddling(tail[1], tail[2])};
    const Words scale_top_bits = straddling(tail[2], tail[3]);
    const auto third_bits = rows.eight_words(offsetof(BlockQ3_K, third_bits));
    for_each_run_of_bit_pairs(
        rows, offsetof(BlockQ3_K, bit_pairs), [&](int run, const auto& pairs) BRASA_INLINE_LAMBDA {
          const Words stored = hn::Or(nibble_codes<8>(scale_nibbles, run / 2), bits(scale_top_bits, run / 2 * 2, 2, 4));
          const Words scales = add_bytes(stored, every_byte(-32));
          BRASA_UNROLL
          for (int index = 2 * run; index < 2 * run + 2; ++index) {
            const auto code = [&](int step) BRASA_INLINE_LAMBDA {
              const int word = index % 2 * 4 + step;
              return hn::Or(pairs(word), bits(third_bits[word], run, 1, 2));
            };
            add(index, SubBlock::of(code, signed_byte(scales, index % 4)));
          }
        });
    return {.scale = high_half(tail[3])};
  }
};

constexpr TypedProduct kProducts[] = {Product<Q2K>::of(WeightType::kQ2_K), Product<Q3K>::of(WeightType::kQ3_K)};

}  // namespace

const ProductList kSmallKProducts = kProducts;

}  // namespace brasa::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
