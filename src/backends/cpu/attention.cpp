#include "backends/cpu/attention.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "backends/cpu/cache_layout.h"
#include "base/arithmetic.h"
#include "base/error.h"

namespace brasa::cpu {
namespace {

constexpr int kHeadMultiple = 16;
constexpr int kTileRows = 96;       // share each read of a segment from memory
constexpr int kWaveRows = 2048;     // bounds the scratch of split tiles, whatever the context
constexpr int kTilesPerThread = 4;  // a sequence with fewer is split along its context

}  // namespace

Attention::Attention(Workspace& workspace, CacheTypes types)
    : workspace_(workspace),
      kernels_(workspace.kernels()),
      shape_(workspace.program().attention),
      types_(types),
      group_(shape_.layers > 0 ? shape_.heads / shape_.kv_heads : 1),
      tile_tokens_(std::max(1, kTileRows / group_)),
      tile_rows_(tile_tokens_ * group_),
      wave_rows_(std::max(kWaveRows, 2 * tile_rows_)),
      value_size_(stored_size(types.values, shape_.head_size)),
      key_bytes_(head_bytes(types.keys, Side::kKeys, shape_.head_size)),
      value_bytes_(head_bytes(types.values, Side::kValues, shape_.head_size)),
      prepared_(workspace.pool().threads()) {
  if (shape_.head_size % kHeadMultiple != 0) {
    throw Error("attention heads of size {} are not supported: it must be a multiple of {}", shape_.head_size,
                kHeadMultiple);
  }
  const int all_tile_rows = workspace.pool().threads() * tile_rows_;
  const int padded_size = round_up(shape_.head_size, kPlaneWidth);
  const int partial_width = kPartialValues + padded_size;
  turns_ = workspace.scratch_rows(workspace.batch_tokens(), 2 * workspace.program().rope.frequencies.size());
  queries_ = workspace.scratch_rows(all_tile_rows, padded_size);
  totals_ = workspace.scratch_rows(all_tile_rows, partial_width);
  partials_ = workspace.scratch_rows(workspace.pool().threads() * kSliceRows, partial_width);
  scores_ = workspace.scratch_by_thread(kSliceRows * kScoreStride);
  if (is_packed(types.keys) || is_packed(types.values)) {
    unpacked_ = workspace.scratch_by_thread(2 * kSegmentTokens * padded_size / sizeof(float));
  }
  positions_ = workspace.scratch<int>(all_tile_rows);
  wave_ = workspace.scratch_rows(wave_rows_, partial_width);
}

void Attention::set_positions(std::span<const Run> runs) {
  const ops::Rope& rope = workspace_.program().rope;
  const size_t pairs = rope.frequencies.size();
  for (const Run& run : runs) {
    workspace_.pool().run(run.tokens, [&](int token, int) {
      float* turns = turns_[run.first_token + token];
      for (size_t pair = 0; pair < pairs; ++pair) {
        // A float holds the angle at position 200,000 only to 0.01, so whole turns are taken off first.
        const double circles = (run.position + token) * (rope.frequencies[pair] * (std::numbers::inv_pi / 2));
        const auto angle = static_cast<float>((circles - std::rint(circles)) * (2 * std::numbers::pi));
        turns[pair] = rope.magnitude * std::cos(angle);
        turns[pairs + pair] = rope.magnitude * std::sin(angle);
      }
    });
  }
}

CachedHead Attention::cached_head(int layer, int kv_head, const Run& run) const {
  std::byte* keys = pages_.data() + (layer * shape_.kv_heads + kv_head) * (key_bytes_ + value_bytes_);
  return {.keys = keys,
          .values = keys + key_bytes_,
          .page_bytes = page_bytes(),
          .pages = run.pages,
          .types = types_,
          .size = shape_.head_size};
}

void Attention::prepare_head(const float* head, const PreparedNorm& norm, int token, float scale, float* output) const {
  const ops::Rope& rope = workspace_.program().rope;
  const size_t size = shape_.head_size;
  norm.apply(kernels_, {head, size}, output);
  kernels_.rotate({output, size}, {turns_[token], 2 * rope.frequencies.size()},
                  rope.pairing == ops::Rope::Pairing::kAdjacent, scale);
}

std::span<float> Attention::rotate_for(CacheType type, float* head) const {
  const std::span stored(head, stored_size(type, shape_.head_size));
  if (cache_format(type).is_quantized) {
    std::ranges::fill(stored.subspan(shape_.head_size), 0.0F);
    kernels_.hadamard(stored);
  }
  return stored;
}

void Attention::cache(int layer, const PreparedNorm& key_norm, std::span<const Run> runs, Buffer keys, Buffer values) {
  tiles_.clear();
  for (const Run& run : runs) {
    for (int kv_head = 0; kv_head < shape_.kv_heads; ++kv_head) {
      // Tasks part between pages, because the positions of one share bytes.
      for (int first = 0, end = 0; first < run.tokens; first = end) {
        end = std::min(run.tokens, round_up(run.position + first + 1, kPageTokens) - run.position);
        tiles_.push_back({.run = &run, .first = first, .tokens = end - first, .kv_head = kv_head});
      }
    }
  }
  workspace_.pool().run(static_cast<int>(tiles_.size()), [&](int index, int thread) {
    const auto& [run, first, tokens, kv_head] = tiles_[index];
    const CachedHead head = cached_head(layer, kv_head, *run);
    float* key = queries_[thread * tile_rows_];
    float* value = totals_[thread * tile_rows_];
    for (int token = first; token < first + tokens; ++token) {
      const int row = run->first_row + token;
      prepare_head(keys[row] + kv_head * head.size, key_norm, run->first_token + token, 1, key);
      std::copy_n(values[row] + kv_head * head.size, head.size, value);
      kernels_.cache_position(head, run->position + token, rotate_for(types_.keys, key).data(),
                              rotate_for(types_.values, value).data());
    }
  });
}

int Attention::segments_of(const Tile& tile) {
  return divide_up(tile.run->position + tile.first + tile.tokens, kSegmentTokens);
}

void Attention::attend(const Call& call, std::span<const Run> runs) {
  const int threads = workspace_.pool().threads();
  std::ranges::fill(prepared_, Tile{});
  for (const Run& run : runs) {
    const bool few_tiles =
        threads > 1 && divide_up(run.tokens, tile_tokens_) * shape_.kv_heads < kTilesPerThread * threads;
    for (int kv_head = 0; kv_head < shape_.kv_heads; ++kv_head) {
      for (int first = 0; first < run.tokens; first += tile_tokens_) {
        const Tile tile = {
            .run = &run, .first = first, .tokens = std::min(tile_tokens_, run.tokens - first), .kv_head = kv_head};
        if (few_tiles && segments_of(tile) > 1) {
          add_split_tile(call, tile);
        } else {
          tasks_.push_back({.tile = tile, .segment = kAllSegments});
        }
      }
    }
  }
  run_wave(call);
}

void Attention::add_split_tile(const Call& call, const Tile& tile) {
  const int rows = rows_of(tile);
  Merge pending = {.tile = tile, .row = wave_rows_used_};
  for (int segment = 0; segment < segments_of(tile); ++segment) {
    if (wave_rows_used_ + rows > wave_rows_) {
      // The wave is full. What it merged of this tile opens the next one.
      const int carried = std::min(pending.segments, 1);
      if (carried > 0) merges_.push_back(pending);
      run_wave(call);
      if (pending.row > 0) std::copy_n(wave_[pending.row], carried * rows * wave_.stride, wave_[0]);
      pending = {.tile = tile, .segments = carried};
      wave_rows_used_ = carried * rows;
    }
    tasks_.push_back({.tile = tile, .segment = segment, .row = wave_rows_used_});
    wave_rows_used_ += rows;
    ++pending.segments;
  }
  pending.completes_tile = true;
  merges_.push_back(pending);
}

void Attention::run_wave(const Call& call) {
  ThreadPool& pool = workspace_.pool();
  pool.run(static_cast<int>(tasks_.size()), [&](int index, int thread) { run_task(call, tasks_[index], thread); });
  pool.run(static_cast<int>(merges_.size()), [&](int index, int) {
    const auto& [tile, row, segments, completes_tile] = merges_[index];
    for (int segment = 1; segment < segments; ++segment) {
      kernels_.merge_partials(wave_.from(row), wave_.from(row + segment * rows_of(tile)), rows_of(tile), value_size_);
    }
    if (completes_tile) write_output(call, tile, wave_.from(row));
  });
  tasks_.clear();
  merges_.clear();
  wave_rows_used_ = 0;
}

void Attention::prepare_queries(const Call& call, const Tile& tile, int thread) {
  const Run& run = *tile.run;
  const int head_stride = shape_.head_size * (call.gated ? 2 : 1);
  const float scale = std::numbers::log2e_v<float> / std::sqrt(static_cast<float>(shape_.head_size));
  for (int row = 0; row < rows_of(tile); ++row) {
    const int token = tile.first + row / group_;
    const int head = tile.kv_head * group_ + row % group_;
    float* query = queries_[thread * tile_rows_ + row];
    prepare_head(call.queries[run.first_row + token] + head * head_stride, call.query_norm, run.first_token + token,
                 scale, query);
    kernels_.encode_query(types_.keys, rotate_for(types_.keys, query));
    positions_[thread * tile_rows_ + row] = run.position + token;
  }
  prepared_[thread] = tile;
}

void Attention::run_task(const Call& call, const Task& task, int thread) {
  const Tile& tile = task.tile;
  if (prepared_[thread] != tile) prepare_queries(call, tile, thread);
  const int own_rows = thread * tile_rows_;
  const Buffer queries = queries_.from(own_rows);
  const std::span positions(positions_ + own_rows, rows_of(tile));
  const CachedHead head = cached_head(call.layer, tile.kv_head, *tile.run);
  const bool whole = task.segment == kAllSegments;
  const Buffer totals = whole ? totals_.from(own_rows) : wave_.from(task.row);
  const Buffer partials = partials_.from(thread * kSliceRows);
  const int slice_rows = divide_up(rows_of(tile), divide_up(rows_of(tile), kSliceRows));  // 8 go as 4 + 4
  const int first = whole ? 0 : task.segment;
  for (int segment = first; segment < (whole ? segments_of(tile) : first + 1); ++segment) {
    for (int end = rows_of(tile); end > 0; end -= slice_rows) {
      const int rows = std::min(slice_rows, end);
      const int row = end - rows;
      kernels_.attend_segment(head, segment,
                              {.queries = queries.from(row),
                               .positions = positions.subspan(row, rows),
                               .scores = scores_[thread],
                               .partials = segment == first ? totals.from(row) : partials,
                               .unpacked = reinterpret_cast<std::byte*>(unpacked_[thread]),
                               .is_first = end == rows_of(tile)});
      if (segment > first) kernels_.merge_partials(totals.from(row), partials, rows, value_size_);
    }
  }
  if (whole) write_output(call, tile, totals);
}

void Attention::write_output(const Call& call, const Tile& tile, Buffer totals) const {
  const size_t size = shape_.head_size;
  for (int row = 0; row < rows_of(tile); ++row) {
    const int token_row = tile.run->first_row + tile.first + row / group_;
    const int head = tile.kv_head * group_ + row % group_;
    const std::span output(call.output[token_row] + head * size, size);
    const float scale = 1 / totals[row][kPartialSum];
    if (cache_format(types_.values).is_quantized)
      kernels_.hadamard(std::span(totals[row] + kPartialValues, value_size_));
    std::ranges::transform(std::span(totals[row] + kPartialValues, size), output.begin(),
                           [scale](float value) { return value * scale; });
    if (call.gated) kernels_.gate_by_sigmoid(output, call.queries[token_row] + (2 * head + 1) * size);
  }
}

}  // namespace brasa::cpu
