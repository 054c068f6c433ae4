#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <random>
#include <vector>

#include "weights/codebook_blocks.h"
#include "weights/tensor.h"
#include "weights/ternary_blocks.h"

namespace brasa {

// Gives a block of arbitrary bits finite scales of about `scale`.
inline void set_block_scale(WeightType type, std::byte* block, float scale) {
  using enum WeightType;
  const auto set_half = [&](size_t offset, float value) {
    const auto half = static_cast<Half>(value);
    std::memcpy(block + offset, &half, sizeof half);
  };
  switch (type) {
    case kQ4_1:
    case kQ5_1:
    case kQ4_K:
    case kQ5_K:
      set_half(2, 1.3F * scale);
      return set_half(0, scale);
    case kQ2_K:
      set_half(offsetof(BlockQ2_K, min), 1.3F * scale);
      return set_half(offsetof(BlockQ2_K, scale), scale);
    case kQ3_K:
    case kQ6_K:
    case kTQ1_0:
    case kTQ2_0:
      return set_half(format_of(type).block_bytes - 2, scale);
    case kIQ1_M:
      for (int i = 0; i < 4; ++i) {
        const int nibble = std::bit_cast<uint16_t>(static_cast<Half>(scale)) >> (4 * i) & 15;
        std::byte& top = block[offsetof(BlockIQ1_M, scales) + 2 * i + 1];
        top = (top & std::byte{15}) | static_cast<std::byte>(nibble << 4);
      }
      return;
    case kMXFP4:
      *block = static_cast<std::byte>(128 + std::ilogb(scale));
      return;
    case kNVFP4:  // every scale is finite, and at most 240
      return;
    default:
      return set_half(0, scale);
  }
}

// Random bits for a quantized format, so that every code and group scale occurs, with weights whose root mean square is
// about `deviation`. NVFP4 cannot go below 0.01.
inline std::vector<std::byte> random_blocks(WeightType type, size_t weights, float deviation, unsigned seed = 1) {
  const WeightFormat& format = format_of(type);
  std::mt19937 engine(seed);
  std::vector<std::byte> bytes(format.bytes(weights));
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(engine());

  std::vector<float> values(format.block_weights);
  for (size_t at = 0; at < bytes.size(); at += format.block_bytes) {
    const float wanted = deviation * std::uniform_real_distribution(0.6F, 1.4F)(engine);
    if (type == WeightType::kNVFP4) {
      const int exponent = std::clamp(std::ilogb(wanted) + 5, 0, 14);
      for (std::byte& scale : std::span(bytes).subspan(at, 4)) {
        scale = (scale & std::byte{15}) | static_cast<std::byte>(exponent / 2 << 4);
      }
      continue;
    }
    set_block_scale(type, &bytes[at], 1);
    format.dequantize(&bytes[at], values);
    float squares = 1;
    for (const float value : values) squares += value * value;
    set_block_scale(type, &bytes[at],
                    wanted / std::sqrt(squares / format.block_weights) * (engine() % 2 == 0 ? 1 : -1));
  }
  return bytes;
}

}  // namespace brasa
