// Products with F32, F16 and BF16 weights, in single precision.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/products_float.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brasa::cpu::HWY_NAMESPACE {
namespace {

// Decode::column(word, i) gives the i-th weight in a word.
template <class Decode>
struct FloatFormat {
  using Chunk = FloatChunk;
  static constexpr int kSubBlockColumns = 8 * Decode::kPerWord;
  static constexpr int kBlockColumns = Chunk::kColumns;
  static constexpr int kBlockBytes = 4 * kBlockColumns / Decode::kPerWord;
  static constexpr int kSubBlocks = kBlockColumns / kSubBlockColumns;

  struct SubBlock {
    Floats columns[kSubBlockColumns];
  };
  struct Factors {};

  template <class Add>
  static HWY_INLINE Factors unpack(const RowGroup& rows, const Add& add) {
    for (int index = 0; index < kSubBlocks; ++index) {
      const auto words = rows.eight_words(32 * index);
      SubBlock sub_block;
      BRASA_UNROLL
      for (int column = 0; column < kSubBlockColumns; ++column) {
        sub_block.columns[column] = Decode::column(words[column / Decode::kPerWord], column % Decode::kPerWord);
      }
      add(index, sub_block);
    }
    return {};
  }

  template <int kGroups, int kTokens>
  class Tile {
   public:
    HWY_INLINE Tile(const Chunk* chunks, int /*block*/) : chunks_(chunks) {
      for_each_in_tile<kGroups, kTokens>(
          [&](int g, int t) BRASA_INLINE_LAMBDA { sums_[0][g][t] = sums_[1][g][t] = hn::Zero(kFloats); });
    }

    template <class Total>
    HWY_INLINE void add(int sub_block, const SubBlock* weights, const Total& /*total*/) {
      // A prompt's inputs outgrow the second-level cache, so those of the tile after next are fetched.
      for (int t = 0; kGroups > 1 && t < kTokens; ++t) {
        __builtin_prefetch(&chunks_[t + 2 * kTokens].values[sub_block * kSubBlockColumns]);
      }
      BRASA_UNROLL
      for (int column = 0; column < kSubBlockColumns; ++column) {
        for_each_in_tile<kGroups, kTokens>([&](int g, int t) BRASA_INLINE_LAMBDA {
          Floats& sum = sums_[column % 2][g][t];
          sum = hn::MulAdd(weights[g].columns[column], splat(chunks_[t].values[sub_block * kSubBlockColumns + column]),
                           sum);
        });
      }
    }

    template <class Total>
    HWY_INLINE void finish(const Factors* /*factors*/, const Total& total) const {
      for_each_in_tile<kGroups, kTokens>([&](int g, int t) BRASA_INLINE_LAMBDA {
        total(g, t) = hn::Add(total(g, t), hn::Add(sums_[0][g][t], sums_[1][g][t]));
      });
    }

   private:
    const Chunk* chunks_;
    Floats sums_[2][kGroups][kTokens];  // even and odd columns apart, or one token would wait on each addition
  };
};

struct Singles {
  static constexpr int kPerWord = 1;
  static HWY_INLINE Floats column(Words word, int /*i*/) { return hn::BitCast(kFloats, word); }
};

struct Halves {
  static constexpr int kPerWord = 2;
  static HWY_INLINE Floats column(Words word, int i) { return i == 0 ? low_half(word) : high_half(word); }
};

struct BrainFloats {
  static constexpr int kPerWord = 2;
  static HWY_INLINE Floats column(Words word, int i) {
    return hn::BitCast(kFloats, i == 0 ? hn::ShiftLeft<16>(word) : hn::And(word, hn::Set(kWords, 0xFFFF0000)));
  }
};

constexpr TypedProduct kProducts[] = {Product<FloatFormat<Singles>>::of(WeightType::kF32),
                                      Product<FloatFormat<Halves>>::of(WeightType::kF16),
                                      Product<FloatFormat<BrainFloats>>::of(WeightType::kBF16)};

}  // namespace

const ProductList kFloatProducts = kProducts;

}  // namespace brasa::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
