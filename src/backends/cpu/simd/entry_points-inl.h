// The functions that one kernel file defines for another, per target. kernels.h describes most of them.
#if defined(BRASA_SIMD_ENTRY_POINTS) == defined(HWY_TARGET_TOGGLE)
#ifdef BRASA_SIMD_ENTRY_POINTS
#undef BRASA_SIMD_ENTRY_POINTS
#else
#define BRASA_SIMD_ENTRY_POINTS
#endif

#include <hwy/highway.h>

#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/chunks.h"

namespace brasa::cpu::HWY_NAMESPACE {

// encodings.cpp
extern const Encoding kWideEncoding, kNarrowEncoding, kFloatEncoding;

// products_*.cpp
extern const ProductKernel kProductF32, kProductF16, kProductBF16;
extern const ProductKernel kProductQ4_0, kProductQ5_0, kProductQ5_1, kProductQ8_0;
extern const ProductKernel kProductQ4_K, kProductQ5_K, kProductQ6_K;

// elementwise.cpp
void store_sums(const float* sums, int tokens, int columns, const float* bias, bool add, Buffer output);
void store_gated_sums(const float* gate, const float* up, int tokens, int columns, Buffer output);
void normalize(std::span<const float> input, const float* weight, float epsilon, float* output);
void gate_by_silu(std::span<float> values, const float* gate);
void gate_by_sigmoid(std::span<float> values, const float* gate);
void rotate(std::span<float> head, std::span<const float> turns, bool adjacent, float scale);

// attention.cpp
void cache_position(const CachedHead& head, int position, const float* key, const float* value);
void encode_query(CacheType keys, std::span<float> query);
void attend_segment(const CachedHead& head, int index, const Slice& slice);
void merge_partials(Buffer totals, Buffer partials, int rows, int size);

// delta_net.cpp
void convolve(const Convolution& convolution);
void recur(const Recurrence& recurrence);

}  // namespace brasa::cpu::HWY_NAMESPACE

#endif
