#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace brasa {

// The weight formats that Brasa runs. The values are GGUF's type ids.
enum class WeightType : uint32_t {
  kF32 = 0,
  kF16 = 1,
  kQ4_0 = 2,
  kQ4_1 = 3,
  kQ5_0 = 6,
  kQ5_1 = 7,
  kQ8_0 = 8,
  kQ2_K = 10,
  kQ3_K = 11,
  kQ4_K = 12,
  kQ5_K = 13,
  kQ6_K = 14,
  kIQ2_XXS = 16,
  kIQ2_XS = 17,
  kIQ3_XXS = 18,
  kIQ1_S = 19,
  kIQ4_NL = 20,
  kIQ3_S = 21,
  kIQ2_S = 22,
  kIQ4_XS = 23,
  kIQ1_M = 29,
  kBF16 = 30,
  kTQ1_0 = 34,
  kTQ2_0 = 35,
  kMXFP4 = 39,
  kNVFP4 = 40,
  kQ1_0 = 41,
  kQ2_0 = 42,
};

struct WeightFormat {
  WeightType type;
  std::string_view name;  // as GGUF spells it: "Q4_K"
  int block_weights;
  int block_bytes;
  // Both take whole blocks: `values.size()` is a multiple of block_weights. `blocks` needs no alignment beyond 2.
  void (*dequantize)(const std::byte* blocks, std::span<float> values);
  // Takes finite values. Those beyond the reach of the format saturate. Null for a format that Brasa only reads.
  void (*quantize)(std::span<const float> values, std::byte* blocks);

  size_t bytes(size_t weights) const { return weights / block_weights * block_bytes; }
};

std::span<const WeightFormat> weight_formats();
const WeightFormat& format_of(WeightType type);

// A view of stored weights: rows() rows of columns() values, which map columns() inputs to rows() outputs.
struct Tensor {
  std::string name;
  WeightType type = WeightType::kF32;
  std::vector<int64_t> shape;  // GGUF order, fastest index first
  std::span<const std::byte> data;

  int64_t columns() const { return shape.front(); }
  int64_t rows() const;  // the product of the other dimensions
  size_t row_bytes() const { return format_of(type).bytes(columns()); }
  std::vector<float> to_floats() const;
};

}  // namespace brasa
