// Products with IQ3_XXS and IQ3_S.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/products_iq3.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/codebook-inl.h"
#include "backends/cpu/simd/integer_tile-inl.h"
#include "backends/cpu/simd/product-inl.h"
#include "weights/codebook_blocks.h"

HWY_BEFORE_NAMESPACE();
namespace brasa::cpu::HWY_NAMESPACE {
namespace {

template <class Block, const auto& kBook>
struct Iq3 : WideFormat<Block> {
  using SubBlock = typename WideFormat<Block>::SubBlock;
  static constexpr int kBias = WideFormat<Block>::Codes::kBias;
  using Magnitudes = Vectors<kBook, kBias>;

  static HWY_INLINE SubBlock sub_block(const Magnitudes& magnitudes, int index, Words signs, Ints scale) {
    const std::array<Words, 4> codes[2] = {magnitudes.steps(2 * index), magnitudes.steps(2 * index + 1)};
    return SubBlock::of(
        [&](int step) BRASA_INLINE_LAMBDA { return with_signs<kBias>(codes[step / 4][step % 4], signs, step); }, scale);
  }
};

struct Iq3Xxs : Iq3<BlockIQ3_XXS, kIq3XxsCodebook> {
  template <class Add>
  static HWY_INLINE Factors unpack(const RowGroup& rows, const Add& add) {
    const auto entries = rows.sixteen_words(offsetof(BlockIQ3_XXS, entries));
    const Magnitudes magnitudes(
        [&](int quad) BRASA_INLINE_LAMBDA { return Entries{.low = entries[quad], .top = hn::Zero(kWords)}; });
    const auto rest = rows.eight_words(offsetof(BlockIQ3_XXS, signs_and_scales));
    Words signs[8];
    BRASA_UNROLL
    for (int index = 0; index < 8; ++index) signs[index] = even_signs(spread_fields<7>(rest[index]));
    HWY_UNROLL(1)
    for (int index = 0; index < 8; ++index)
      add(index, sub_block(magnitudes, index, signs[index], odd_scale(rest[index], 28, 4)));
    return {.scale = hn::Mul(low_half(rows.four_words(0)[0]), splat(0.25F))};
  }
};

struct Iq3S : Iq3<BlockIQ3_S, kIq3SCodebook> {
  template <class Add>
  static HWY_INLINE Factors unpack(const RowGroup& rows, const Add& add) {
    const auto entries = rows.sixteen_words(offsetof(BlockIQ3_S, entries));
    const auto ninth_bits = rows.four_words(offsetof(BlockIQ3_S, ninth_bits));
    const Magnitudes magnitudes([&](int quad) BRASA_INLINE_LAMBDA {
      const Bytes top = hn::IfThenElseZero(step_bits(ninth_bits[quad / 8], quad % 8), hn::Set(kBytes, 1));
      return Entries{.low = entries[quad], .top = as_words(top)};
    });
    const auto signs = rows.eight_words(offsetof(BlockIQ3_S, signs));
    Words scales = last_word(rows);
    HWY_UNROLL(1)
    for (int index = 0; index < 8; ++index, scales = hn::ShiftRight<4>(scales)) {
      add(index, sub_block(magnitudes, index, signs[index], odd_scale(scales, 0, 4)));
    }
    return {.scale = low_half(rows.four_words(0)[0])};
  }
};

constexpr TypedProduct kProducts[] = {Product<Iq3Xxs>::of(WeightType::kIQ3_XXS), Product<Iq3S>::of(WeightType::kIQ3_S)};

}  // namespace

const ProductList kIq3Products = kProducts;

}  // namespace brasa::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
