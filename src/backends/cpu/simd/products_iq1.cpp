// Products with IQ1_S and IQ1_M.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/products_iq1.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/codebook-inl.h"
#include "backends/cpu/simd/integer_tile-inl.h"
#include "backends/cpu/simd/product-inl.h"
#include "weights/codebook_blocks.h"

HWY_BEFORE_NAMESPACE();
namespace brasa::cpu::HWY_NAMESPACE {
namespace {

// Codes count eighths. These are shifted down by one, so a shift up adds two.
using LowVectors = Vectors<kIq1Codebook, IntegerFormat<BlockIQ1_S>::Codes::kBias - 1, 8>;

struct Iq1S : WideFormat<BlockIQ1_S> {
  template <class Add>
  static HWY_INLINE Factors unpack(const RowGroup& rows, const Add& add) {
    const auto entries = rows.eight_words(offsetof(BlockIQ1_S, entries));
    const auto groups = rows.four_words(offsetof(BlockIQ1_S, groups));
    const LowVectors vectors([&](int quad) BRASA_INLINE_LAMBDA {
      return Entries{.low = entries[quad], .top = spread_fields<3>(groups[quad / 2], quad % 2 * 16)};
    });
    HWY_UNROLL(1)
    for (int index = 0; index < 8; ++index) {
      const Words group = hn::ShiftRightSame(groups[index / 2], index % 2 * 16);
      const auto codes = vectors.steps(index);
      const Words shift = repeated_byte(field(hn::Not(group), 15, 1, 1), 0);
      add(index, SubBlock::of([&](int step) BRASA_INLINE_LAMBDA { return add_bytes(codes[step], shift); },
                              odd_scale(group, 12, 3)));
    }
    return {.scale = hn::Mul(low_half(rows.four_words(0)[0]), splat(0.125F))};
  }
};

struct Iq1M : WideFormat<BlockIQ1_M> {
  template <class Add>
  static HWY_INLINE Factors unpack(const RowGroup& rows, const Add& add) {
    const auto entries = rows.eight_words(offsetof(BlockIQ1_M, entries));
    const auto top_nibbles = rows.four_words(offsetof(BlockIQ1_M, top_nibbles));
    const auto tail = rows.four_words(kBlockBytes - 16);
    const Words scales[2] = {tail[2], tail[3]};
    Words shifts[8];
    const LowVectors vectors([&](int quad) BRASA_INLINE_LAMBDA {
      const Words tops = spread_fields<4>(top_nibbles[quad / 2], quad % 2 * 16);
      shifts[quad] = bits(hn::Not(tops), 3, 1, 1);
      return Entries{.low = entries[quad], .top = bits(tops, 0, 3)};
    });
    HWY_UNROLL(1)
    for (int pair = 0; pair < 8; ++pair) {
      const auto codes = vectors.steps(pair);
      const Words pair_scales = hn::ShiftRightSame(scales[pair / 4], pair / 2 % 2 * 16 + pair % 2 * 6);
      BRASA_UNROLL
      for (int half = 0; half < 2; ++half) {
        const auto code = [&](int step) BRASA_INLINE_LAMBDA {
          return add_bytes(codes[4 * half + step], repeated_byte(shifts[pair], 2 * half + step / 2));
        };
        add(2 * pair + half, SubBlock::of(code, odd_scale(pair_scales, 3 * half, 3)));
      }
    }
    const Words scale = hn::Or(hn::Or(field(scales[0], 12, 4), field(scales[0], 28, 4, 4)),
                               hn::Or(field(scales[1], 12, 4, 8), field(scales[1], 28, 4, 12)));
    return {.scale = hn::Mul(low_half(scale), splat(0.125F))};
  }
};

constexpr TypedProduct kProducts[] = {Product<Iq1S>::of(WeightType::kIQ1_S), Product<Iq1M>::of(WeightType::kIQ1_M)};

}  // namespace

const ProductList kIq1Products = kProducts;

}  // namespace brasa::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
