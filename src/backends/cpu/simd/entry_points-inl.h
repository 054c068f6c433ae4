// The functions that one kernel file defines for another, per target. kernels.h describes most of them.
#if defined(BRASA_SIMD_ENTRY_POINTS) == defined(HWY_TARGET_TOGGLE)
#ifdef BRASA_SIMD_ENTRY_POINTS
#undef BRASA_SIMD_ENTRY_POINTS
#else
#define BRASA_SIMD_ENTRY_POINTS
#endif

#include <hwy/highway.h>

#include "backends/cpu/kernels.h"

namespace brasa::cpu::HWY_NAMESPACE {

// elementwise.cpp
void store_sums(const float* sums, int tokens, int columns, const float* bias, bool add, Buffer output);
void store_gated_sums(const float* gate, const float* up, int tokens, int columns, Buffer output);
void scatter_sums(const float* sums, std::span<const int> rows, const float* weights, int columns, Buffer output);
void normalize(std::span<const float> input, const float* weight, float epsilon, float* output);
void softmax(std::span<float> values);
void sigmoid(std::span<float> values);
void gate_by_silu(std::span<float> values, const float* gate);
void gate_by_sigmoid(std::span<float> values, const float* gate);
void rotate(std::span<float> head, std::span<const float> turns, bool adjacent, float scale);

// cache_quantizer.cpp
void hadamard(std::span<float> head);
void quantize_key(CacheType type, std::span<const float> key, std::byte* squares, int slot);
void quantize_value(CacheType type, std::span<const float> value, std::byte* squares, int slot);
// In place: every kPlaneWidth floats become the operand for a square of keys.
void quantize_query(std::span<float> query);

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
