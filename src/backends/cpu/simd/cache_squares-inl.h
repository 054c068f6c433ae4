// Products with the squares of a quantized cache. Every type is read as bytes, so an instruction set has one tile for
// keys and one for values, and the packed types add one routine that expands them.
#if defined(BRASA_SIMD_CACHE_SQUARES) == defined(HWY_TARGET_TOGGLE)
#ifdef BRASA_SIMD_CACHE_SQUARES
#undef BRASA_SIMD_CACHE_SQUARES
#else
#define BRASA_SIMD_CACHE_SQUARES
#endif

#include <array>
#include <optional>

#include "backends/cpu/cache_layout.h"
#include "backends/cpu/simd/cache_types-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brasa::cpu::HWY_NAMESPACE {

// AVX2 sums pairs of byte products in 16 bits, which full bytes would saturate. There two neighbouring weights
// together keep within a byte, and a key gives its sign to the query.
inline constexpr bool kSumsInPairs = HWY_TARGET == HWY_AVX2;
inline constexpr float kLargestWeight = 255;

template <Side kSide>
HWY_INLINE Ints add_level_products(Ints sums, Ints operand, Ints levels) {
#if HWY_TARGET == HWY_AVX2
  if constexpr (kSide == Side::kKeys) {
    const __m256i keys = _mm256_xor_si256(levels.raw, _mm256_set1_epi8(INT8_MIN));
    operand.raw = _mm256_maddubs_epi16(_mm256_abs_epi8(keys), _mm256_sign_epi8(operand.raw, keys));
  } else {
    operand.raw = _mm256_maddubs_epi16(operand.raw, levels.raw);
  }
  return hn::Add(sums, Ints{_mm256_madd_epi16(operand.raw, _mm256_set1_epi16(1))});
#else
  constexpr bool kIsKeys = kSide == Side::kKeys;
  return hn::SumOfMulQuadAccumulate(kInts, hn::BitCast(kBytes, kIsKeys ? levels : operand),
                                    hn::BitCast(kSignedBytes, kIsKeys ? operand : levels), sums);
#endif
}

// A square with a byte for each level.
struct Square {
  const Half* scales;
  const std::byte* levels;
  const std::byte* ahead;  // as many levels to fetch meanwhile, or null
};

// output[kRows][kPlaneWidth] (+)= operands[kRows] · square. The values' scales are already in their operands.
template <int kRows, Side kSide>
HWY_NOINLINE void multiply_square(Buffer operands, Square square, bool add, Buffer output) {
  constexpr bool kIsKeys = kSide == Side::kKeys;
  constexpr int kVectors = kRegisters == 32 ? 4 : 1;
  constexpr int kStepBytes = kVectors * kLanes * 4;
  constexpr int kSteps = kPlaneWidth / 4;
  constexpr auto kOffset = [](int summed, int column) {
    return kIsKeys ? code_index(kSide, summed, column) : code_index(kSide, column, summed);
  };
  HWY_UNROLL(1)
  for (int column = 0; column < kPlaneWidth; column += kVectors * kLanes) {
    Ints sums[kVectors][kRows];
    for_each_in_tile<kVectors, kRows>([&](int v, int r) BRASA_INLINE_LAMBDA {
      sums[v][r] = kIsKeys && !kSumsInPairs ? splat_word(operands[r] + kOperandStart) : hn::Zero(kInts);
    });
    const std::byte* levels = square.levels + kOffset(0, column);
    HWY_UNROLL(1)
    for (size_t step = 0; step < kSteps; ++step, levels += kOffset(4, 0)) {
      if (square.ahead != nullptr) {
        BRASA_UNROLL
        for (int at = 0; at < kStepBytes; at += kCacheLine) {
          __builtin_prefetch(square.ahead + column * kPlaneWidth + step * kStepBytes + at);
        }
      }
      for_each_in_tile<kVectors, kRows>([&](int v, int r) BRASA_INLINE_LAMBDA {
        const Ints right = hn::LoadU(kInts, reinterpret_cast<const int32_t*>(levels + kOffset(0, v * kLanes)));
        sums[v][r] = add_level_products<kSide>(sums[v][r], splat_word(operands[r] + step), right);
      });
    }

    Floats scales[kVectors];
    BRASA_UNROLL
    for (int v = 0; v < kVectors; ++v) scales[v] = kIsKeys ? widened(square.scales + column + v * kLanes) : splat(1);
    for_each_in_tile<kVectors, kRows>([&](int v, int r) BRASA_INLINE_LAMBDA {
      float* to = output[r] + column + v * kLanes;
      const Floats unit = hn::Mul(splat(operands[r][kOperandUnit]), scales[v]);
      store(hn::MulAdd(hn::ConvertTo(kFloats, sums[v][r]), unit, add ? load(to) : hn::Zero(kFloats)), to);
    });
  }
}

template <Side kSide>
HWY_INLINE void multiply_square(int rows, Buffer operands, Square square, bool add, Buffer output) {
  with_constant<kSliceRows>(
      rows, [&]<int kRows>() BRASA_INLINE_LAMBDA { multiply_square<kRows, kSide>(operands, square, add, output); });
}

// output[rows] += operands[rows] · the first key of a square
HWY_INLINE void multiply_anchor(int rows, Buffer operands, Square square, float* output) {
  constexpr int kSteps = kPlaneWidth / 4;
  HWY_ALIGN int32_t levels[kSteps];
  for (int step = 0; step < kSteps; ++step) {
    std::memcpy(&levels[step], square.levels + code_index(Side::kKeys, 4 * step, 0), sizeof(int32_t));
  }
  const float scale = hn::GetLane(widened(square.scales));
  for (int row = 0; row < rows; ++row) {
    const float* operand = operands[row];
    Ints sums = hn::Zero(kInts);
    for (int step = 0; step < kSteps; step += kLanes) {
      sums = add_level_products<Side::kKeys>(sums, hn::BitCast(kInts, load(operand + step)),
                                             hn::Load(kInts, levels + step));
    }
    const int start = kSumsInPairs ? 0 : std::bit_cast<int32_t>(operand[kOperandStart]);
    output[row] += (start + hn::ReduceSum(kInts, sums)) * (operand[kOperandUnit] * scale);
  }
}

// A weight is rounded to one byte, or for two products to a byte and kLowBits more.
enum class WeightPart { kWhole, kHigh, kLow };
inline constexpr int kLowBits = 7;

// Turns a page's weights into the operand for a square of values. Its unit is its own, so a position with most of the
// attention costs the other pages no precision.
template <WeightPart kPart>
HWY_INLINE void encode_weights(const float* weights, const Half* scales, float* operand) {
  constexpr int kVectors = kPageTokens / kLanes;
  Floats scaled[kVectors];
  Words largest = hn::Zero(kWords);  // orders as the floats do, with NaN on top
  BRASA_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const Floats weight = load(weights + v * kLanes);
    // A position without weight may never have been written.
    scaled[v] = hn::IfThenElseZero(hn::Gt(weight, hn::Zero(kFloats)), hn::Mul(weight, widened(scales + v * kLanes)));
    const Floats bounded = kSumsInPairs ? hn::Add(scaled[v], hn::Reverse2(kFloats, scaled[v])) : scaled[v];
    largest = hn::Max(largest, hn::BitCast(kWords, bounded));
  }
  const float unit = std::bit_cast<float>(hn::ReduceMax(kWords, largest)) * (1 / kLargestWeight);
  const float low_unit = unit / (1 << kLowBits);
  const Floats inverse = inverse_of(kPart == WeightPart::kWhole ? unit : low_unit);
  const auto shorts = [&](int v) BRASA_INLINE_LAMBDA {
    const auto codes = hn::OrderedDemote2To(kShorts, rounded(scaled[v], inverse), rounded(scaled[v + 1], inverse));
    if constexpr (kPart == WeightPart::kHigh) return hn::ShiftRight<kLowBits>(codes);
    if constexpr (kPart == WeightPart::kLow) return hn::And(codes, hn::Set(kShorts, (1 << kLowBits) - 1));
    return codes;
  };
  BRASA_UNROLL
  for (int v = 0; v < kVectors; v += 4) {
    hn::StoreU(hn::OrderedDemote2To(kBytes, shorts(v), shorts(v + 2)), kBytes,
               reinterpret_cast<uint8_t*>(operand) + v * kLanes);
  }
  operand[kOperandUnit] = (kPart == WeightPart::kLow ? low_unit : unit) / kScaleSteps;
}

// For each nibble, the signed distance between two points of its cell, or from zero to one.
constexpr std::array<int8_t, 16> by_nibble(float to, std::optional<float> from = {}) {
  std::array<int8_t, 16> table{};
  for (int cell = 0; cell < 8; ++cell) {
    table[cell] = static_cast<int8_t>(magnitude_at(cell + to) - (from ? magnitude_at(cell + *from) : 0));
    table[8 + cell] = static_cast<int8_t>(-table[cell]);
  }
  return table;
}

template <int kExtraBits>
HWY_INLINE void unpack_band(const std::byte* codes, const std::byte* ahead, int band, int offset, std::byte* levels) {
  static constexpr auto kFirstLevels = by_nibble(0.5F / (1 << kExtraBits));
  static constexpr std::array kBitValues = {by_nibble(0.5F, 0), by_nibble(0.25F, 0)};
  const auto table = [](const auto& entries) BRASA_INLINE_LAMBDA {
    return hn::BitCast(kBytes, hn::LoadDup128(kSignedBytes, entries.data()));
  };
  const auto read = [&](int at) BRASA_INLINE_LAMBDA {
    __builtin_prefetch(ahead + at);
    return hn::LoadU(kBytes, reinterpret_cast<const uint8_t*>(codes + at));
  };
  const auto first_levels = hn::Add(table(kFirstLevels), hn::Set(kBytes, offset));
  HWY_UNROLL(1)
  for (int at = 0; at < kBitPlaneBytes; at += 4 * kLanes) {
    hn::Vec<decltype(kBytes)> pairs[4];
    hn::Vec<decltype(kBytes)> planes[2];
    BRASA_UNROLL
    for (int part = 0; part < 4; ++part) pairs[part] = read(band * kBandCodes / 2 + part * kBitPlaneBytes + at);
    for (int bit = 0; bit < kExtraBits; ++bit) {
      planes[bit] = read(kSquareCodes / 2 + (bit * kBands + band) * kBitPlaneBytes + at);
    }
    BRASA_UNROLL
    for (int part = 0; part < 8; ++part) {
      const auto nibbles =
          part < 4 ? hn::And(pairs[part % 4], hn::Set(kBytes, 15)) : hn::ShiftRight<4>(pairs[part % 4]);
      auto level = hn::TableLookupBytes(first_levels, nibbles);
      for (int bit = 0; bit < kExtraBits; ++bit) {
        level = hn::Add(level, hn::IfThenElseZero(hn::TestBit(planes[bit], hn::Set(kBytes, 1 << part)),
                                                  hn::TableLookupBytes(table(kBitValues[bit]), nibbles)));
      }
      hn::StoreU(level, kBytes, reinterpret_cast<uint8_t*>(levels + band * kBandCodes + part * kBitPlaneBytes + at));
    }
  }
}

// Expands a packed square's codes to bytes, and fetches those `ahead` meanwhile.
HWY_NOINLINE inline void unpack_square(int planes, const std::byte* codes, const std::byte* ahead, int offset,
                                       std::byte* levels) {
  for (int band = 0; band < kBands; ++band) {
    with_constant<3>(extra_bits(planes, band) + 1, [&]<int kCount>() BRASA_INLINE_LAMBDA {
      unpack_band<kCount - 1>(codes, ahead, band, offset, levels);
    });
  }
}

}  // namespace brasa::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
