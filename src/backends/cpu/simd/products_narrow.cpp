// Products with the formats whose blocks hold 32 evenly spaced codes.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/products_narrow.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/integer_tile-inl.h"
#include "backends/cpu/simd/product-inl.h"
#include "weights/blocks.h"

HWY_BEFORE_NAMESPACE();
namespace brasa::cpu::HWY_NAMESPACE {
namespace {

// Q4_0, Q4_1, Q5_0 and Q5_1: a half, for the _1 a second, for the Q5 32 fifth bits, then the nibbles.
template <class Block>
struct Nibbles : NarrowFormat<Block> {
  using Format = NarrowFormat<Block>;

  template <class Add>
  static HWY_INLINE typename Format::Factors unpack(const RowGroup& rows, const Add& add) {
    const auto header = rows.four_words(0);
    const auto nibbles = rows.four_words(offsetof(Block, nibbles));
    const auto code = [&](int step) BRASA_INLINE_LAMBDA {
      Bytes codes = as_bytes(nibble_codes(nibbles.data(), step));
      if constexpr (requires { &Block::fifth_bits; }) {
        const Words fifth_bits = Format::kHasMinimum ? header[1] : straddling(header[0], header[1]);
        codes = hn::MaskedAddOr(codes, step_bits(fifth_bits, step), codes, hn::Set(kBytes, 16));
      }
      return as_words(codes);
    };
    add(0, Format::SubBlock::of(code, low_half(header[0]),
                                Format::kHasMinimum ? high_half(header[0]) : hn::Zero(kFloats)));
    return {};
  }
};

// A half, then signed bytes.
struct Q80 : NarrowFormat<BlockQ8_0> {
  template <class Add>
  static HWY_INLINE Factors unpack(const RowGroup& rows, const Add& add) {
    const auto bytes = rows.eight_words(2);
    const auto code = [&](int step) BRASA_INLINE_LAMBDA { return add_bytes(bytes[step], every_byte(Codes::kBias)); };
    add(0, SubBlock::of(code, low_half(rows.four_words(0)[0])));
    return {};
  }
};

constexpr TypedProduct kProducts[] = {
    Product<Nibbles<BlockQ4_0>>::of(WeightType::kQ4_0), Product<Nibbles<BlockQ4_1>>::of(WeightType::kQ4_1),
    Product<Nibbles<BlockQ5_0>>::of(WeightType::kQ5_0), Product<Nibbles<BlockQ5_1>>::of(WeightType::kQ5_1),
    Product<Q80>::of(WeightType::kQ8_0)};

}  // namespace

const ProductList kNarrowProducts = kProducts;

}  // namespace brasa::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
