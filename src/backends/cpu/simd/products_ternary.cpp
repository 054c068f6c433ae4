// Products with the formats of ternary and binary models.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/products_ternary.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/integer_tile-inl.h"
#include "backends/cpu/simd/product-inl.h"
#include "weights/ternary_blocks.h"

HWY_BEFORE_NAMESPACE();
namespace brasa::cpu::HWY_NAMESPACE {
namespace {

// Bytes that are fractions of 256, read as digits in base 3. They are kept less 128, which tripling preserves, because
// only AVX-512 compares unsigned bytes.
class Digits {
 public:
  Digits() = default;
  HWY_INLINE explicit Digits(Words fractions)
      : rest_(hn::BitCast(kSignedBytes, add_bytes(fractions, every_byte(-128)))) {}

  HWY_INLINE Words next() {
    const auto one = hn::Set(kSignedBytes, 1);
    const auto digit = hn::IfThenElseZero(hn::Gt(rest_, hn::Set(kSignedBytes, 85 - 128)), one);
    const auto is_two = hn::Gt(rest_, hn::Set(kSignedBytes, 170 - 128));
    rest_ = hn::Add(rest_, hn::Add(rest_, rest_));
#if HWY_ARCH_X86
    asm("" : "+v"(rest_.raw));  // or the optimizer multiplies by powers of three, which x86 cannot do in bytes
#endif
    return hn::BitCast(kWords, hn::Add(digit, hn::IfThenElseZero(is_two, one)));
  }

 private:
  hn::Vec<decltype(kSignedBytes)> rest_;
};

struct Tq1 : WideFormat<BlockTQ1_0> {
  template <class Add>
  static HWY_INLINE Factors unpack(const RowGroup& rows, const Add& add) {
    Digits digits[8];
    const auto long_run = rows.eight_words(offsetof(BlockTQ1_0, long_run));
    BRASA_UNROLL
    for (int word = 0; word < 8; ++word) digits[word] = Digits(long_run[word]);
    BRASA_UNROLL
    for (int index = 0; index < 5; ++index) {
      add(index, SubBlock::of([&](int step) BRASA_INLINE_LAMBDA { return digits[step].next(); }));
    }
    const auto tail = rows.four_words(kBlockBytes - 16);
    const auto short_run = rows.four_words(offsetof(BlockTQ1_0, short_run));
    BRASA_UNROLL
    for (int word = 0; word < 4; ++word) digits[word] = Digits(short_run[word]);
    Digits last_run(straddling(tail[2], tail[3]));
    BRASA_UNROLL
    for (int index = 5; index < 8; ++index) {
      add(index, SubBlock::of([&](int step) BRASA_INLINE_LAMBDA {
            return index == 7 && step >= 4 ? last_run.next() : digits[step % 4].next();
          }));
    }
    return {.scale = high_half(tail[3])};
  }
};

struct Tq2 : WideFormat<BlockTQ2_0> {
  template <class Add>
  static HWY_INLINE Factors unpack(const RowGroup& rows, const Add& add) {
    for_each_run_of_bit_pairs(rows, 0,
                              [&](int run, const auto& pairs) BRASA_INLINE_LAMBDA { add(run, SubBlock::of(pairs)); });
    return {.scale = high_half(last_word(rows))};
  }
};

struct Q20 : NarrowFormat<BlockQ2_0> {
  template <class Add>
  static HWY_INLINE Factors unpack(const RowGroup& rows, const Add& add) {
    const Floats scale = low_half(rows.four_words(0)[0]);
    const auto pairs = rows.four_words(offsetof(BlockQ2_0, bit_pairs));
    BRASA_UNROLL
    for (int index = 0; index < 2; ++index) {
      const auto code = [&](int step)
                            BRASA_INLINE_LAMBDA { return spread_fields<2>(pairs[2 * index + step / 4], step % 4 * 8); };
      add(index, SubBlock::of(code, scale));
    }
    return {};
  }
};

struct Q10 : NarrowFormat<BlockQ1_0> {
  template <class Add>
  static HWY_INLINE Factors unpack(const RowGroup& rows, const Add& add) {
    const Floats scale = low_half(rows.four_words(0)[0]);
    const auto signs = rows.four_words(offsetof(BlockQ1_0, bits));
    BRASA_UNROLL
    for (int index = 0; index < 4; ++index) {
      const auto code = [&](int step) BRASA_INLINE_LAMBDA {
        return as_words(hn::IfThenElseZero(step_bits(signs[index], step), hn::Set(kBytes, 2)));
      };
      add(index, SubBlock::of(code, scale));
    }
    return {};
  }
};

constexpr TypedProduct kProducts[] = {Product<Tq1>::of(WeightType::kTQ1_0), Product<Tq2>::of(WeightType::kTQ2_0),
                                      Product<Q20>::of(WeightType::kQ2_0), Product<Q10>::of(WeightType::kQ1_0)};

}  // namespace

const ProductList kTernaryProducts = kProducts;

}  // namespace brasa::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
