// Products with IQ2_XXS, IQ2_XS and IQ2_S.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/products_iq2.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/codebook-inl.h"
#include "backends/cpu/simd/integer_tile-inl.h"
#include "backends/cpu/simd/product-inl.h"
#include "weights/codebook_blocks.h"

HWY_BEFORE_NAMESPACE();
namespace brasa::cpu::HWY_NAMESPACE {
namespace {

template <class Block, const auto& kBook>
struct Iq2 : WideFormat<Block> {
  using Format = WideFormat<Block>;

  // What a run of 32 weights has besides its entries.
  struct Run {
    Words signs;
    Words scales;  // nibbles
  };

  // entries(run) gives the Entries of each run, and rest(run) its Run.
  template <class Add, class EntriesOf, class RestOf>
  static HWY_INLINE typename Format::Factors unpack_runs(const RowGroup& rows, const Add& add, const EntriesOf& entries,
                                                         const RestOf& rest) {
    constexpr int kBias = Format::Codes::kBias;
    constexpr int kParts = 32 / Format::kSubBlockColumns;
    const Vectors<kBook, kBias> vectors(entries);
    Run runs[8];
    BRASA_UNROLL
    for (int run = 0; run < 8; ++run) runs[run] = rest(run);
    HWY_UNROLL(1)
    for (int run = 0; run < 8; ++run) {
      const auto codes = vectors.steps(run);
      BRASA_UNROLL
      for (int part = 0; part < kParts; ++part) {
        const auto code = [&](int step) BRASA_INLINE_LAMBDA {
          return with_signs<kBias>(codes[4 * part + step], runs[run].signs, 4 * part + step);
        };
        add(kParts * run + part, Format::SubBlock::of(code, odd_scale(runs[run].scales, 4 * part, 4)));
      }
    }
    return {.scale = hn::Mul(low_half(rows.four_words(0)[0]), splat(0.125F))};
  }
};

struct Iq2Xxs : Iq2<BlockIQ2_XXS, kIq2XxsCodebook> {
  template <class Add>
  static HWY_INLINE Factors unpack(const RowGroup& rows, const Add& add) {
    const auto words = rows.sixteen_words(offsetof(BlockIQ2_XXS, groups));
    const auto entries = [&](int run)
                             BRASA_INLINE_LAMBDA { return Entries{.low = words[2 * run], .top = hn::Zero(kWords)}; };
    return unpack_runs(rows, add, entries, [&](int run) BRASA_INLINE_LAMBDA {
      return Run{.signs = even_signs(spread_fields<7>(words[2 * run + 1])), .scales = moved(words[2 * run + 1], 28, 0)};
    });
  }
};

struct Iq2Xs : Iq2<BlockIQ2_XS, kIq2XsCodebook> {
  template <class Add>
  static HWY_INLINE Factors unpack(const RowGroup& rows, const Add& add) {
    const auto words = rows.sixteen_words(offsetof(BlockIQ2_XS, vectors));
    const auto tail = rows.four_words(kBlockBytes - 16);
    // The low or the high byte of each of a run's four vectors.
    const auto bytes = [&](int run, int high) BRASA_INLINE_LAMBDA {
      const uint32_t indices = 0x02000200 + 0x01010101 * high;
      return hn::BitwiseIfThenElse(hn::Set(kWords, 0xFFFF), shuffled(words[2 * run], indices),
                                   shuffled(words[2 * run + 1], indices));
    };
    const auto entries = [&](int run) BRASA_INLINE_LAMBDA {
      return Entries{.low = bytes(run, 0), .top = bits(bytes(run, 1), 0, 1)};
    };
    return unpack_runs(rows, add, entries, [&](int run) BRASA_INLINE_LAMBDA {
      return Run{.signs = even_signs(bits(bytes(run, 1), 1, 7)), .scales = moved(tail[2 + run / 4], run % 4 * 8, 0)};
    });
  }
};

struct Iq2S : Iq2<BlockIQ2_S, kIq2SCodebook> {
  template <class Add>
  static HWY_INLINE Factors unpack(const RowGroup& rows, const Add& add) {
    const auto low_bits = rows.eight_words(offsetof(BlockIQ2_S, entries));
    const auto signs = rows.eight_words(offsetof(BlockIQ2_S, signs));
    const auto tail = rows.four_words(offsetof(BlockIQ2_S, top_bits));
    const auto entries = [&](int run) BRASA_INLINE_LAMBDA {
      return Entries{.low = low_bits[run], .top = spread_fields<2>(tail[run / 4], run % 4 * 8)};
    };
    return unpack_runs(rows, add, entries, [&](int run) BRASA_INLINE_LAMBDA {
      return Run{.signs = signs[run], .scales = moved(tail[2 + run / 4], run % 4 * 8, 0)};
    });
  }
};

constexpr TypedProduct kProducts[] = {Product<Iq2Xxs>::of(WeightType::kIQ2_XXS),
                                      Product<Iq2Xs>::of(WeightType::kIQ2_XS), Product<Iq2S>::of(WeightType::kIQ2_S)};

}  // namespace

const ProductList kIq2Products = kProducts;

}  // namespace brasa::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
