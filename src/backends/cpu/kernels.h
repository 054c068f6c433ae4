#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "ops/batch.h"
#include "ops/capacity.h"
#include "weights/tensor.h"

// The inner loops of the CPU back end, built once per instruction set from the files in simd/. Each does one task on
// one thread. Every kernel gives a token the same bits whatever else it is called with.
namespace brasa::cpu {

// Rows of floats, one per token.
struct Buffer {
  float* data = nullptr;
  size_t stride = 0;

  float* operator[](size_t row) const { return data + row * stride; }
  Buffer from(size_t row, size_t column = 0) const { return {.data = (*this)[row] + column, .stride = stride}; }
};

// ---- Matrix products ----

inline constexpr int kStripRows = 32;

// A product reads its input cut into chunks of columns, laid out [chunk][token].
struct Encoding {
  int chunk_columns;
  int chunk_bytes;
  // Writes one token's chunks, `stride` bytes apart.
  void (*encode)(std::span<const float> values, std::byte* chunks, size_t stride);
};

// kStripRows rows of a matrix, as the file stores them.
struct Strip {
  const std::byte* data;
  size_t row_bytes;
  int columns;  // a multiple of ProductKernel::block_columns
};

struct ProductKernel {
  const Encoding* encoding;
  int block_columns;
  // Writes sums[token][kStripRows], which is aligned to 64 bytes.
  void (*multiply)(const Strip& strip, const std::byte* chunks, int tokens, float* sums);
};

// ---- Attention ----

// Positions are attended to in segments that start at multiples of this, and the segments are merged in order. So a
// query's result is the same whether one thread or many computed it.
inline constexpr int kSegmentTokens = 4 * kPageTokens;
inline constexpr int kScoreStride = kSegmentTokens + 16;  // an odd number of cache lines

// One key-value head of one layer of one sequence. cache_layout.h describes its bytes.
struct CachedHead {
  std::byte* keys;    // in page 0
  std::byte* values;  // in page 0
  size_t page_bytes;
  const PageId* pages;
  CacheTypes types;
  int size;
};

// A query's attention to some positions, before the division by the sum of weights: a row of floats that holds the
// largest score, that sum, and from kPartialValues on the weighted sum of values.
inline constexpr int kPartialLargest = 0;
inline constexpr int kPartialSum = 1;
inline constexpr int kPartialValues = 16;

// Queries that go through a segment together, few enough for their scores to stay in the first-level cache.
inline constexpr int kSliceRows = 6;
struct Slice {
  Buffer queries;
  std::span<const int> positions;  // by row, ascending
  float* scores;                   // scratch for [kSliceRows][kScoreStride]
  Buffer partials;
  // The first slice to read a segment sees the most of it. It fetches it from memory, and leaves packed keys and values
  // here for the others: [2][kSegmentTokens * stored size].
  std::byte* unpacked;
  bool is_first;
};

// ---- DeltaNet ----

// A head's state is stored as [value / kStateStrip][key][value % kStateStrip], so that a strip stays in the first-level
// cache while a run of tokens passes over it.
inline constexpr int kStateStrip = 32;

// One head's channels, over a run of one sequence's tokens.
struct Convolution {
  Buffer input;
  Buffer history;  // the taps - 1 inputs before the run, oldest first; updated
  Buffer weights;  // [tap][channel]
  Buffer output;
  int tokens;
  int channels;
  int taps;
  float length;  // when not 0, each output is scaled to this length
};

// One value head, over a run of one sequence's tokens.
struct Recurrence {
  Buffer queries;
  Buffer keys;
  Buffer values;
  const float* decays;     // by token
  const float* strengths;  // by token
  float* state;
  Buffer output;
  int tokens;
  int size;
};

struct Kernels {
  std::string_view name;

  const ProductKernel& (*product)(WeightType type);
  // Each takes a strip's sums, and the first `columns` of every token's.
  void (*store_sums)(const float* sums, int tokens, int columns, const float* bias, bool add, Buffer output);
  void (*store_gated_sums)(const float* gate, const float* up, int tokens, int columns, Buffer output);
  // output[rows[token]] += weights[token] · sums[token]
  void (*scatter_sums)(const float* sums, std::span<const int> rows, const float* weights, int columns, Buffer output);

  void (*normalize)(std::span<const float> input, const float* weight, float epsilon, float* output);
  void (*softmax)(std::span<float> values);
  void (*sigmoid)(std::span<float> values);
  // values ⊙= silu(gate), and values ⊙= σ(gate)
  void (*gate_by_silu)(std::span<float> values, const float* gate);
  void (*gate_by_sigmoid)(std::span<float> values, const float* gate);

  // `turns` holds the cosines, then the sines. The result is multiplied by `scale`.
  void (*rotate)(std::span<float> head, std::span<const float> turns, bool adjacent, float scale);
  // The rotation of ops/cache_format.h.
  void (*hadamard)(std::span<float> head);
  // One thread writes a head's share of a page, in the order of positions.
  void (*cache_position)(const CachedHead& head, int position, const float* key, const float* value);
  // In place. Weights are powers of two, so a query is scaled by log₂e before.
  void (*encode_query)(CacheType keys, std::span<float> query);
  void (*attend_segment)(const CachedHead& head, int segment, const Slice& slice);
  // Folds a later segment's partials into `totals`.
  void (*merge_partials)(Buffer totals, Buffer partials, int rows, int size);

  void (*convolve)(const Convolution& convolution);
  void (*recur)(const Recurrence& recurrence);
};

// The sets that this processor can run, fastest first.
std::vector<const Kernels*> supported_kernels();

// The supported set with this name, in any letter case, or the fastest for an empty name.
const Kernels& choose_kernels(std::string_view name = {});

}  // namespace brasa::cpu
