// Turns a token's activations into the chunks that products read.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/encodings.cpp"
#include <hwy/foreach_target.h>

#include <algorithm>

#include "backends/cpu/simd/dot-inl.h"
#include "backends/cpu/simd/entry_points-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brasa::cpu::HWY_NAMESPACE {
namespace {

// Rounds kCount values to codes of at most kLargestActivation, and returns their scale.
template <int kCount>
HWY_INLINE float quantize(const float* values, int8_t* codes) {
  const float scale = largest_magnitude({values, kCount}) / kLargestActivation;
  const Floats inverse = inverse_of(scale);
  const hn::Rebind<int8_t, decltype(kInts)> bytes;
  for (int at = 0; at < kCount; at += kLanes) {
    hn::StoreU(hn::DemoteTo(bytes, rounded(load(values + at), inverse)), bytes, codes + at);
  }
  return scale;
}

struct CodeSums {
  int32_t offset;
  int sum;
};

template <int kCount>
HWY_INLINE CodeSums sum_codes(const int8_t* codes) {
  const hn::Full128<int16_t> shorts;
  const hn::Full128<uint8_t> ones;
  const hn::Full128<int8_t> bytes;
  const hn::Full128<int32_t> pairs;
  auto sums = hn::Zero(shorts);
  for (int at = 0; at < kCount; at += 16) {
    sums = hn::Add(sums, hn::SatWidenMulPairwiseAdd(shorts, hn::Set(ones, 1), hn::LoadU(bytes, codes + at)));
  }
  sums = hn::Add(sums, hn::BitCast(shorts, hn::Shuffle1032(hn::BitCast(pairs, sums))));
  sums = hn::Add(sums, hn::BitCast(shorts, hn::Shuffle2301(hn::BitCast(pairs, sums))));
  const int32_t both = hn::GetLane(hn::BitCast(pairs, sums));
  const int front = static_cast<int16_t>(both);
  const int back = both >> 16;
  return {.offset = offset_of(front, back), .sum = front + back};
}

HWY_INLINE void fill(WideChunk& chunk, std::span<const float> values) {
  chunk.scale = quantize<WideChunk::kColumns>(values.data(), chunk.codes);
  for (int pair = 0; pair < WideChunk::kColumns / 32; ++pair) {
    const CodeSums first = sum_codes<16>(&chunk.codes[32 * pair]);
    const CodeSums second = sum_codes<16>(&chunk.codes[32 * pair + 16]);
    chunk.offsets[2 * pair] = first.offset;
    chunk.offsets[2 * pair + 1] = second.offset;
    chunk.sums[pair] = static_cast<int16_t>(first.sum + second.sum);
  }
}

HWY_INLINE void fill(NarrowChunk& chunk, std::span<const float> values) {
  for (size_t block = 0; block < values.size() / 32; ++block) {
    chunk.scales[block] = quantize<32>(&values[32 * block], &chunk.codes[32 * block]);
    const CodeSums sums = sum_codes<32>(&chunk.codes[32 * block]);
    chunk.offsets[block] = sums.offset;
    chunk.sums[block] = sums.sum * chunk.scales[block];
  }
}

HWY_INLINE void fill(FloatChunk& chunk, std::span<const float> values) {
  std::fill(std::ranges::copy(values, chunk.values).out, std::end(chunk.values), 0.0F);
}

template <class Chunk>
void encode(std::span<const float> values, std::byte* chunks, size_t stride) {
  for (size_t at = 0; at < values.size(); at += Chunk::kColumns, chunks += stride) {
    fill(*reinterpret_cast<Chunk*>(chunks), values.subspan(at, std::min<size_t>(Chunk::kColumns, values.size() - at)));
  }
}

template <class Chunk>
constexpr Encoding kEncodingOf = {
    .chunk_columns = Chunk::kColumns, .chunk_bytes = sizeof(Chunk), .encode = encode<Chunk>};

}  // namespace

const Encoding kWideEncoding = kEncodingOf<WideChunk>;
const Encoding kNarrowEncoding = kEncodingOf<NarrowChunk>;
const Encoding kFloatEncoding = kEncodingOf<FloatChunk>;

}  // namespace brasa::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
