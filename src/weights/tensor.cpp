#include "weights/tensor.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

#include "base/error.h"
#include "base/half.h"
#include "weights/blocks.h"
#include "weights/codebook_blocks.h"
#include "weights/ternary_blocks.h"
#include "weights/vector_clones.h"

namespace brasa {
namespace {

void dequantize_f32(const std::byte* blocks, std::span<float> values) {
  std::copy_n(blocks, values.size_bytes(), std::as_writable_bytes(values).begin());
}

void quantize_f32(std::span<const float> values, std::byte* blocks) {
  std::ranges::copy(std::as_bytes(values), blocks);
}

BRASA_VECTOR_CLONES void dequantize_f16(const std::byte* blocks, std::span<float> values) {
  const auto* halves = reinterpret_cast<const Half*>(blocks);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(halves[i]);
}

BRASA_VECTOR_CLONES void quantize_f16(std::span<const float> values, std::byte* blocks) {
  auto* halves = reinterpret_cast<Half*>(blocks);
  for (size_t i = 0; i < values.size(); ++i) halves[i] = to_half(values[i]);
}

void dequantize_bf16(const std::byte* blocks, std::span<float> values) {
  const auto* halves = reinterpret_cast<const BFloat*>(blocks);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(halves[i]);
}

void quantize_bf16(std::span<const float> values, std::byte* blocks) {
  constexpr float kLargest = 0x1.FEp127F;
  auto* halves = reinterpret_cast<BFloat*>(blocks);
  for (size_t i = 0; i < values.size(); ++i) halves[i] = BFloat::from(std::clamp(values[i], -kLargest, kLargest));
}

template <class Block>
void dequantize_blocks(const std::byte* blocks, std::span<float> values) {
  constexpr Coding kCoding = Block::kCoding;
  const auto* block = reinterpret_cast<const Block*>(blocks);
  for (size_t at = 0; at < values.size(); ++block) {
    int8_t codes[kCoding.weights];
    Grid grids[kCoding.groups()];
    block->unpack(codes, grids);
    const int8_t* code = codes;
    for (const Grid grid : grids) {
      for (int i = 0; i < kCoding.group_weights; ++i) values[at++] = grid.scale * *code++ + grid.offset;
    }
  }
}

template <class Block>
void quantize_blocks(std::span<const float> values, std::byte* blocks) {
  for (size_t at = 0; at < values.size(); at += Block::kCoding.weights, blocks += sizeof(Block)) {
    Block block = {};
    block.quantize(&values[at]);
    std::memcpy(blocks, &block, sizeof(Block));
  }
}

template <class Block>
constexpr WeightFormat block_format(WeightType type, std::string_view name) {
  WeightFormat format = {type, name, Block::kCoding.weights, sizeof(Block), dequantize_blocks<Block>, nullptr};
  if constexpr (requires { &Block::quantize; }) format.quantize = quantize_blocks<Block>;
  return format;
}

// NOLINTBEGIN(modernize-use-designated-initializers): a table
constexpr WeightFormat kFormats[] = {
    {WeightType::kF32, "F32", 1, 4, dequantize_f32, quantize_f32},
    {WeightType::kF16, "F16", 1, 2, dequantize_f16, quantize_f16},
    {WeightType::kBF16, "BF16", 1, 2, dequantize_bf16, quantize_bf16},
    block_format<BlockQ8_0>(WeightType::kQ8_0, "Q8_0"),
    block_format<BlockQ4_0>(WeightType::kQ4_0, "Q4_0"),
    block_format<BlockQ4_1>(WeightType::kQ4_1, "Q4_1"),
    block_format<BlockQ5_0>(WeightType::kQ5_0, "Q5_0"),
    block_format<BlockQ5_1>(WeightType::kQ5_1, "Q5_1"),
    block_format<BlockQ2_K>(WeightType::kQ2_K, "Q2_K"),
    block_format<BlockQ3_K>(WeightType::kQ3_K, "Q3_K"),
    block_format<BlockQ4_K>(WeightType::kQ4_K, "Q4_K"),
    block_format<BlockQ5_K>(WeightType::kQ5_K, "Q5_K"),
    block_format<BlockQ6_K>(WeightType::kQ6_K, "Q6_K"),
    block_format<BlockIQ1_S>(WeightType::kIQ1_S, "IQ1_S"),
    block_format<BlockIQ1_M>(WeightType::kIQ1_M, "IQ1_M"),
    block_format<BlockIQ2_XXS>(WeightType::kIQ2_XXS, "IQ2_XXS"),
    block_format<BlockIQ2_XS>(WeightType::kIQ2_XS, "IQ2_XS"),
    block_format<BlockIQ2_S>(WeightType::kIQ2_S, "IQ2_S"),
    block_format<BlockIQ3_XXS>(WeightType::kIQ3_XXS, "IQ3_XXS"),
    block_format<BlockIQ3_S>(WeightType::kIQ3_S, "IQ3_S"),
    block_format<BlockIQ4_NL>(WeightType::kIQ4_NL, "IQ4_NL"),
    block_format<BlockIQ4_XS>(WeightType::kIQ4_XS, "IQ4_XS"),
    block_format<BlockMXFP4>(WeightType::kMXFP4, "MXFP4"),
    block_format<BlockNVFP4>(WeightType::kNVFP4, "NVFP4"),
    block_format<BlockTQ1_0>(WeightType::kTQ1_0, "TQ1_0"),
    block_format<BlockTQ2_0>(WeightType::kTQ2_0, "TQ2_0"),
    block_format<BlockQ1_0>(WeightType::kQ1_0, "Q1_0"),
    block_format<BlockQ2_0>(WeightType::kQ2_0, "Q2_0"),
};
// NOLINTEND(modernize-use-designated-initializers)

}  // namespace

std::span<const WeightFormat> weight_formats() { return kFormats; }

const WeightFormat& format_of(WeightType type) {
  const auto* format = std::ranges::find(kFormats, type, &WeightFormat::type);
  if (format == std::end(kFormats)) throw Error("there is no weight format {}", static_cast<uint32_t>(type));
  return *format;
}

int64_t Tensor::rows() const { return std::accumulate(shape.begin() + 1, shape.end(), int64_t{1}, std::multiplies()); }

std::vector<float> Tensor::to_floats() const {
  std::vector<float> values(rows() * columns());
  format_of(type).dequantize(data.data(), values);
  return values;
}

}  // namespace brasa
