// The arithmetic of a quantized block: kGroups row groups times kTokens tokens, in registers.
#if defined(BRASA_SIMD_INTEGER_TILE) == defined(HWY_TARGET_TOGGLE)
#ifdef BRASA_SIMD_INTEGER_TILE
#undef BRASA_SIMD_INTEGER_TILE
#else
#define BRASA_SIMD_INTEGER_TILE
#endif

#include "backends/cpu/simd/bit_fields-inl.h"
#include "backends/cpu/simd/chunks.h"
#include "backends/cpu/simd/dot-inl.h"
#include "backends/cpu/simd/row_group-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brasa::cpu::HWY_NAMESPACE {

// What follows from the Coding of one of the blocks in weights/. A block is multiplied in sub-blocks of 16 or 32
// columns, and a sub-block in steps of four.
template <class Block>
struct IntegerFormat {
  static constexpr int kBlockBytes = sizeof(Block);
  static constexpr int kBlockColumns = Block::kCoding.weights;
  static constexpr int kSubBlockColumns = std::min(Block::kCoding.group_weights, 32);
  static constexpr int kSubBlocks = kBlockColumns / kSubBlockColumns;
  static constexpr int kSteps = kSubBlockColumns / 4;
  static constexpr bool kHasMinimum = Block::kCoding.lowest == 0;

  using Codes = Dot<Block::kCoding.lowest, Block::kCoding.highest>;
  static constexpr int kRunSteps = std::min(kSteps, Codes::kRunSteps);
  static_assert(Codes::kBias == 0 || kRunSteps == kSteps, "offsets are by sub-block");

  static HWY_INLINE Words last_word(const RowGroup& rows) { return rows.four_words(kBlockBytes - 16)[3]; }

  // code(step) gives four consecutive codes of each row, each plus Codes::kBias.
  template <class Code>
  static HWY_INLINE std::array<Words, kSteps> steps_of(const Code& code) {
    std::array<Words, kSteps> codes;
    BRASA_UNROLL
    for (int step = 0; step < kSteps; ++step) codes[step] = code(step);
    return codes;
  }

  // Multiplies sub-block `index` of each token's chunk by that of each row group, and calls take(group, token, run) for
  // each run of steps.
  template <int kGroups, int kTokens, class SubBlock, class Chunk, class Take>
  static HWY_INLINE void multiply(const SubBlock* weights, const Chunk* chunks, int index, const Take& take) {
    BRASA_UNROLL
    for (int first = 0; first < kSteps; first += kRunSteps) {
      Ints runs[kGroups][kTokens];
      for_each_in_tile<kGroups, kTokens>(
          [&](int g, int t) BRASA_INLINE_LAMBDA { runs[g][t] = Codes::start(chunks[t].offsets[index]); });
      BRASA_UNROLL
      for (int step = first; step < first + kRunSteps; ++step) {
        for_each_in_tile<kGroups, kTokens>([&](int g, int t) BRASA_INLINE_LAMBDA {
          const Ints activations = splat_word(&chunks[t].codes[4 * (index * kSteps + step)]);
          runs[g][t] = Codes::step(runs[g][t], weights[g].codes[step], activations);
        });
      }
      for_each_in_tile<kGroups, kTokens>([&](int g, int t) BRASA_INLINE_LAMBDA { take(g, t, runs[g][t]); });
    }
  }
};

// Blocks of 256. A weight is  scale · sub_scale · code + minimum · sub_minimum,  with integers for each sub-block.
template <class Block>
struct WideFormat : IntegerFormat<Block> {
  using Base = IntegerFormat<Block>;
  using Codes = typename Base::Codes;
  using Chunk = WideChunk<Base::kSubBlockColumns>;
  static constexpr bool kHasSubScales = Block::kCoding.groups() > 1;

  struct SubBlock {
    std::array<Words, Base::kSteps> codes;
    Ints scale;

    template <class Code>
    static HWY_INLINE SubBlock of(const Code& code, Ints scale = hn::Zero(kInts)) {
      return {.codes = Base::steps_of(code), .scale = Codes::prepare_scale(scale)};
    }
  };

  struct Factors {
    Floats scale;
    Floats minimum;
    Ints sub_minimums[Base::kHasMinimum ? Base::kSubBlocks / 2 : 1];  // as pairs of 16-bit integers
  };

  template <int kGroups, int kTokens>
  class Tile {
   public:
    HWY_INLINE Tile(const Chunk* chunks, int /*block*/) : chunks_(chunks) {
      for_each_in_tile<kGroups, kTokens>([&](int g, int t) BRASA_INLINE_LAMBDA { sums_[g][t] = hn::Zero(kInts); });
    }

    template <class Total>
    HWY_INLINE void add(int sub_block, const SubBlock* weights, const Total& /*total*/) {
      Base::template multiply<kGroups, kTokens>(
          weights, chunks_, sub_block, [&](int g, int t, Ints run) BRASA_INLINE_LAMBDA {
            sums_[g][t] = hn::Add(sums_[g][t], kHasSubScales ? Codes::widen(run, weights[g].scale) : Codes::widen(run));
          });
    }

    template <class Total>
    HWY_INLINE void finish(const Factors* factors, const Total& total) const {
      for_each_in_tile<kGroups, kTokens>([&](int g, int t) BRASA_INLINE_LAMBDA {
        Floats block = hn::Mul(hn::ConvertTo(kFloats, sums_[g][t]), factors[g].scale);
        if constexpr (Base::kHasMinimum)
          block = hn::MulAdd(minimums(factors[g], chunks_[t]), factors[g].minimum, block);
        total(g, t) = hn::MulAdd(block, splat(chunks_[t].scale), total(g, t));
      });
    }

   private:
    static HWY_INLINE Floats minimums(const Factors& factors, const Chunk& chunk) {
      Ints sum = hn::Zero(kInts);
      BRASA_UNROLL
      for (int pair = 0; pair < Base::kSubBlocks / 2; ++pair) {
        sum = add_pair_products(sum, factors.sub_minimums[pair], splat_word(&chunk.sums[2 * pair]));
      }
      return hn::ConvertTo(kFloats, sum);
    }

    const Chunk* chunks_;
    Ints sums_[kGroups][kTokens];
  };
};

// Shorter blocks. A weight is  scale · code + minimum,  with floats for each sub-block.
template <class Block>
struct NarrowFormat : IntegerFormat<Block> {
  using Base = IntegerFormat<Block>;
  using Codes = typename Base::Codes;
  using Chunk = NarrowChunk<Base::kSubBlockColumns>;

  struct SubBlock {
    std::array<Words, Base::kSteps> codes;
    Floats scale;
    Floats minimum;

    template <class Code>
    static HWY_INLINE SubBlock of(const Code& code, Floats scale, Floats minimum = hn::Zero(kFloats)) {
      return {.codes = Base::steps_of(code), .scale = scale, .minimum = minimum};
    }
  };

  struct Factors {};

  template <int kGroups, int kTokens>
  class Tile {
   public:
    HWY_INLINE Tile(const Chunk* chunks, int block) : chunks_(chunks), block_(block) {}

    template <class Total>
    HWY_INLINE void add(int sub_block, const SubBlock* weights, const Total& total) const {
      const int index = block_ * Base::kSubBlocks + sub_block;
      Ints sums[kGroups][kTokens];
      for_each_in_tile<kGroups, kTokens>([&](int g, int t) BRASA_INLINE_LAMBDA { sums[g][t] = hn::Zero(kInts); });
      Base::template multiply<kGroups, kTokens>(
          weights, chunks_, index,
          [&](int g, int t, Ints run) BRASA_INLINE_LAMBDA { sums[g][t] = hn::Add(sums[g][t], Codes::widen(run)); });
      for_each_in_tile<kGroups, kTokens>([&](int g, int t) BRASA_INLINE_LAMBDA {
        const Chunk& chunk = chunks_[t];
        const float scale =
            chunk.scales[static_cast<unsigned>(index) / (Chunk::kScaleColumns / Base::kSubBlockColumns)];
        Floats& result = total(g, t);
        result = hn::MulAdd(hn::ConvertTo(kFloats, sums[g][t]), hn::Mul(weights[g].scale, splat(scale)), result);
        if constexpr (Base::kHasMinimum) result = hn::MulAdd(weights[g].minimum, splat(chunk.sums[index]), result);
      });
    }

    template <class Total>
    HWY_INLINE void finish(const Factors* /*factors*/, const Total& /*total*/) const {}

   private:
    const Chunk* chunks_;
    int block_;
  };
};

}  // namespace brasa::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
