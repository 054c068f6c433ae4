#pragma once

#include <array>
#include <string_view>

#include "ops/capacity.h"

namespace brasa {

// A cache type names a size, not a layout: pages never reach a file that another program reads. A back end codes and
// arranges a page as suits its kernels, in no more bits than llama.cpp's type of that name and with no more error.
struct CacheFormat {
  CacheType type;
  std::string_view name;
  int block_bits;  // for 32 values, scales included; i16 adds one scale for each head
  bool is_quantized;
};

// In the order of CacheType.
inline constexpr std::array<CacheFormat, 10> kCacheFormats = {{
    {.type = CacheType::kI16, .name = "i16", .block_bits = 512, .is_quantized = false},
    {.type = CacheType::kF16, .name = "f16", .block_bits = 512, .is_quantized = false},
    {.type = CacheType::kF32, .name = "f32", .block_bits = 1024, .is_quantized = false},
    {.type = CacheType::kBF16, .name = "bf16", .block_bits = 512, .is_quantized = false},
    {.type = CacheType::kQ8_0, .name = "q8_0", .block_bits = 272, .is_quantized = true},
    {.type = CacheType::kQ5_1, .name = "q5_1", .block_bits = 192, .is_quantized = true},
    {.type = CacheType::kQ5_0, .name = "q5_0", .block_bits = 176, .is_quantized = true},
    {.type = CacheType::kQ4_1, .name = "q4_1", .block_bits = 160, .is_quantized = true},
    {.type = CacheType::kQ4_0, .name = "q4_0", .block_bits = 144, .is_quantized = true},
    {.type = CacheType::kIQ4_NL, .name = "iq4_nl", .block_bits = 144, .is_quantized = true},
}};

constexpr const CacheFormat& cache_format(CacheType type) { return kCacheFormats[static_cast<int>(type)]; }
constexpr std::string_view name_of(CacheType type) { return cache_format(type).name; }

// A head is rotated before it is quantized, which spreads its few large channels over all of them. Each run of
// n = hadamard_size(head's size) elements is multiplied by the Walsh-Hadamard matrix, H[i][j] = (-1)^popcount(i & j) /
// √n. H is orthogonal and its own inverse, so attention is unchanged if:
//  - with quantized keys, keys and queries are rotated, after their norm and RoPE;
//  - with quantized values, values are rotated, and so is each head's output, before its gate.
constexpr int hadamard_size(int head_size) { return head_size & -head_size; }

}  // namespace brasa
