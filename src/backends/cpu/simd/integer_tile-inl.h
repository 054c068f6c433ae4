// The arithmetic of a quantized block: kGroups row groups times kTokens tokens, in registers.
#if defined(BRASA_SIMD_INTEGER_TILE) == defined(HWY_TARGET_TOGGLE)
#ifdef BRASA_SIMD_INTEGER_TILE
#undef BRASA_SIMD_INTEGER_TILE
#else
#define BRASA_SIMD_INTEGER_TILE
#endif

#include <type_traits>

#include "backends/cpu/simd/dot-inl.h"
#include "backends/cpu/simd/entry_points-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brasa::cpu::HWY_NAMESPACE {

// What a quantized format declares. A weight is  scale · sub_scale · (code - zero) + minimum, where
//   in a block of 32, there is one sub-block, sub_scale is 1, and the minimum is a float;
//   in a block of 256, each sub-block has an integer sub_scale, and its minimum is an integer times a float.
struct BlockLayout {
  int bytes;
  int columns;
  int sub_block_columns;
  int largest_code;
  int zero = 0;
  bool has_minimum = false;
};

template <BlockLayout kLayout>
struct IntegerFormat {
  static constexpr int kBlockBytes = kLayout.bytes;
  static constexpr int kBlockColumns = kLayout.columns;
  static constexpr int kSubBlocks = kLayout.columns / kLayout.sub_block_columns;
  static constexpr bool kWide = kSubBlocks > 1;
  static constexpr int kSteps = kLayout.sub_block_columns / 4;

  using Chunk = std::conditional_t<kWide, WideChunk, NarrowChunk>;
  static constexpr const Encoding* kEncoding = kWide ? &kWideEncoding : &kNarrowEncoding;
  using Codes = Dot<kLayout.largest_code, kLayout.zero>;
  static constexpr int kRunSteps = std::min(kSteps, Codes::kRunSteps);

  struct SubBlock {
    Words codes[kSteps];
    Ints scale;

    // code(step) gives four consecutive codes of each row.
    template <class Code>
    static HWY_INLINE SubBlock of(const Code& code, Ints scale = hn::Zero(kInts)) {
      SubBlock sub_block;
      BRASA_UNROLL
      for (int step = 0; step < kSteps; ++step) sub_block.codes[step] = Codes::prepare_codes(code(step));
      sub_block.scale = Codes::prepare_scale(scale);
      return sub_block;
    }
  };

  struct Factors {
    Floats scale;
    Floats minimum;
    Ints sub_minimums[kWide && kLayout.has_minimum ? kSubBlocks / 2 : 1];  // as pairs of 16-bit integers
  };

  template <int kGroups, int kTokens>
  class Tile {
   public:
    // `chunks` are those of the tile's tokens; `block` counts within them.
    HWY_INLINE Tile(const Chunk* chunks, int block) : chunks_(chunks), block_(block) {
      each([&](int g, int t) BRASA_INLINE_LAMBDA { sums_[g][t] = hn::Zero(kInts); });
    }

    // `weights` holds this sub-block of each row group.
    HWY_INLINE void add(int sub_block, const SubBlock* weights) {
      const int index = block_ * kSubBlocks + sub_block;
      BRASA_UNROLL
      for (int first = 0; first < kSteps; first += kRunSteps) {
        Ints runs[kGroups][kTokens];
        each([&](int g, int t)
                 BRASA_INLINE_LAMBDA { runs[g][t] = Codes::start(first == 0 ? chunks_[t].offsets[index] : 0); });
        BRASA_UNROLL
        for (int step = first; step < first + kRunSteps; ++step) {
          each([&](int g, int t) BRASA_INLINE_LAMBDA {
            const Ints activations = splat_word(&chunks_[t].codes[4 * (index * kSteps + step)]);
            runs[g][t] = Codes::step(runs[g][t], weights[g].codes[step], activations);
          });
        }
        each([&](int g, int t) BRASA_INLINE_LAMBDA {
          sums_[g][t] =
              hn::Add(sums_[g][t], kWide ? Codes::widen(runs[g][t], weights[g].scale) : Codes::widen(runs[g][t]));
        });
      }
    }

    // Adds the block's products to total(group, token).
    template <class Total>
    HWY_INLINE void finish(const Factors* factors, const Total& total) const {
      each([&](int g, int t) BRASA_INLINE_LAMBDA {
        const Chunk& chunk = chunks_[t];
        const Floats sum = hn::ConvertTo(kFloats, sums_[g][t]);
        Floats& result = total(g, t);
        if constexpr (kWide) {
          Floats block = hn::Mul(sum, factors[g].scale);
          if constexpr (kLayout.has_minimum) block = hn::MulAdd(minimums(factors[g], chunk), factors[g].minimum, block);
          result = hn::MulAdd(block, splat(chunk.scale), result);
        } else {
          result = hn::MulAdd(sum, hn::Mul(factors[g].scale, splat(chunk.scales[block_])), result);
          if constexpr (kLayout.has_minimum) result = hn::MulAdd(factors[g].minimum, splat(chunk.sums[block_]), result);
        }
      });
    }

   private:
    template <class Function>
    static HWY_INLINE void each(const Function& function) {
      for_each_in_tile<kGroups, kTokens>(function);
    }

    static HWY_INLINE Floats minimums(const Factors& factors, const Chunk& chunk) {
      Ints sum = hn::Zero(kInts);
      BRASA_UNROLL
      for (int pair = 0; pair < kSubBlocks / 2; ++pair) {
        sum = add_pair_products(sum, factors.sub_minimums[pair], splat_word(&chunk.sums[2 * pair]));
      }
      return hn::ConvertTo(kFloats, sum);
    }

    const Chunk* chunks_;
    int block_;
    Ints sums_[kGroups][kTokens];
  };
};

// In every byte: the `count` bits from bit `from`, moved to bit `to`.
HWY_INLINE Words bits(Words words, int from, int count, int to = 0) {
  const Words moved = from > to ? hn::ShiftRightSame(words, from - to) : hn::ShiftLeftSame(words, to - from);
  return hn::And(moved, hn::Set(kWords, 0x01010101U * (((1U << count) - 1) << to)));
}

}  // namespace brasa::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
