// Products with the formats whose nibbles stand for unevenly spaced levels.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/products_levels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/integer_tile-inl.h"
#include "backends/cpu/simd/product-inl.h"
#include "weights/codebook_blocks.h"

HWY_BEFORE_NAMESPACE();
namespace brasa::cpu::HWY_NAMESPACE {
namespace {

// The steps of a run of kBytesInRun bytes.
template <int kBytesInRun>
struct Levels {
  const std::array<int8_t, 16>& levels;
  int bias;
  const Words* run;

  HWY_INLINE Words operator()(int step) const {
    const Words table = as_words(hn::BitCast(kBytes, hn::LoadDup128(kSignedBytes, levels.data())));
    return as_words(hn::TableLookupBytes(as_bytes(add_bytes(table, every_byte(bias))),
                                         as_bytes(nibble_codes<kBytesInRun>(run, step))));
  }
};

struct Iq4Nl : NarrowFormat<BlockIQ4_NL> {
  template <class Add>
  static HWY_INLINE Factors unpack(const RowGroup& rows, const Add& add) {
    const auto nibbles = rows.four_words(offsetof(BlockIQ4_NL, nibbles));
    const Levels<16> code = {.levels = kIq4Levels, .bias = Codes::kBias, .run = nibbles.data()};
    add(0, SubBlock::of(code, low_half(rows.four_words(0)[0])));
    return {};
  }
};

struct Iq4Xs : WideFormat<BlockIQ4_XS> {
  template <class Add>
  static HWY_INLINE Factors unpack(const RowGroup& rows, const Add& add) {
    const auto header = rows.four_words(0);
    BRASA_UNROLL
    for (int pair = 0; pair < 4; ++pair) {
      const auto nibbles = rows.eight_words(offsetof(BlockIQ4_XS, nibbles) + 32 * pair);
      BRASA_UNROLL
      for (int index = 2 * pair; index < 2 * pair + 2; ++index) {
        const Levels<16> code = {.levels = kIq4Levels, .bias = Codes::kBias, .run = &nibbles[index % 2 * 4]};
        const Words stored = hn::Or(field(header[1], 4 * index, 4), field(header[0], 16 + 2 * index, 2, 4));
        add(index, SubBlock::of(code, hn::Sub(hn::BitCast(kInts, stored), hn::Set(kInts, 32))));
      }
    }
    return {.scale = low_half(header[0])};
  }
};

struct Mxfp4 : NarrowFormat<BlockMXFP4> {
  template <class Add>
  static HWY_INLINE Factors unpack(const RowGroup& rows, const Add& add) {
    const auto nibbles = rows.four_words(offsetof(BlockMXFP4, nibbles));
    const Ints exponent = unsigned_byte(rows.four_words(0)[0], 0);
    // The two smallest scales are subnormal, and so zero to every kernel.
    const Ints scale = hn::ShiftLeft<23>(hn::Max(hn::Sub(exponent, hn::Set(kInts, 1)), hn::Zero(kInts)));
    const Levels<16> code = {.levels = kFp4Levels, .bias = Codes::kBias, .run = nibbles.data()};
    add(0, SubBlock::of(code, hn::BitCast(kFloats, scale)));
    return {};
  }
};

struct Nvfp4 : NarrowFormat<BlockNVFP4> {
  template <class Add>
  static HWY_INLINE Factors unpack(const RowGroup& rows, const Add& add) {
    const Bytes stored = as_bytes(rows.four_words(0)[0]);
    const Words scales = as_words(hn::IfThenZeroElse(hn::Eq(stored, hn::Set(kBytes, 0x7F)), stored));
    const auto nibbles = rows.eight_words(offsetof(BlockNVFP4, nibbles));
    BRASA_UNROLL
    for (int index = 0; index < 4; ++index) {
      // Its seven bits are those of a half that is 256 times smaller, subnormal or not.
      const Floats scale = hn::Mul(low_half(field(scales, 8 * index, 7, 7)), splat(128));
      const Levels<8> code = {.levels = kFp4Levels, .bias = Codes::kBias, .run = &nibbles[2 * index]};
      add(index, SubBlock::of(code, scale));
    }
    return {};
  }
};

constexpr TypedProduct kProducts[] = {Product<Iq4Nl>::of(WeightType::kIQ4_NL), Product<Iq4Xs>::of(WeightType::kIQ4_XS),
                                      Product<Mxfp4>::of(WeightType::kMXFP4), Product<Nvfp4>::of(WeightType::kNVFP4)};

}  // namespace

const ProductList kLevelProducts = kProducts;

}  // namespace brasa::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
