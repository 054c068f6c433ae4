#pragma once

#include <vector>

#include "backends/cpu/workspace.h"

namespace brasa::cpu {

// The pool of pages, and the operations that write and read it. A page is [layer][key-value head][keys, values].
class Attention {
 public:
  Attention(Workspace& workspace, CacheTypes types);

  size_t page_bytes() const { return (key_bytes_ + value_bytes_) * shape_.kv_heads * shape_.layers; }
  void reserve_pages(int pages) { pages_ = Mapping::of_zeros(pages * page_bytes()); }
  std::span<std::byte> page(PageId id) const { return {pages_.data() + id * page_bytes(), page_bytes()}; }

  // Once a pass, with the runs of all its tokens.
  void set_positions(std::span<const Run> runs);
  void cache(int layer, const PreparedNorm& key_norm, std::span<const Run> runs, Buffer keys, Buffer values);

  struct Call {
    int layer;
    PreparedNorm query_norm;
    bool gated;
    Buffer queries;
    Buffer output;
  };
  void attend(const Call& call, std::span<const Run> runs);

 private:
  // Consecutive tokens of one run, with all the query heads that share one key-value head: they share each read.
  struct Tile {
    const Run* run;
    int first;  // counted within the run
    int tokens;
    int kv_head;

    bool operator==(const Tile&) const = default;
  };
  // A whole tile, or one segment of it whose partials go to the wave's rows from `row`.
  struct Task {
    Tile tile;
    int segment;
    int row;
  };
  // Consecutive segments' partials, from the wave's row `row`.
  struct Merge {
    Tile tile;
    int row;
    int segments;
    bool completes_tile;
  };
  static constexpr int kAllSegments = -1;

  CachedHead cached_head(int layer, int kv_head, const Run& run) const;
  void prepare_head(const float* head, const PreparedNorm& norm, int token, float scale, float* output) const;
  // Pads and rotates a head, if this type is quantized. Returns it at its stored size.
  std::span<float> rotate_for(CacheType type, float* head) const;
  void prepare_queries(const Call& call, const Tile& tile, int thread);
  int rows_of(const Tile& tile) const { return tile.tokens * group_; }
  static int segments_of(const Tile& tile);

  void add_split_tile(const Call& call, const Tile& tile);
  void run_wave(const Call& call);
  void run_task(const Call& call, const Task& task, int thread);
  void write_output(const Call& call, const Tile& tile, Buffer totals) const;

  Workspace& workspace_;
  const Kernels& kernels_;
  ops::AttentionShape shape_;
  CacheTypes types_;
  int group_;  // query heads for each key-value head
  int tile_tokens_;
  int tile_rows_;
  int wave_rows_;
  int value_size_;    // as stored
  size_t key_bytes_;  // of one head in one page
  size_t value_bytes_;
  Mapping pages_;

  Buffer turns_;    // by token of the batch: RoPE's cosines and sines
  Buffer queries_;  // these two hold tile_rows_ rows for each thread
  Buffer totals_;
  Buffer partials_;  // a slice of rows for each thread
  Buffer scores_;    // by thread
  Buffer unpacked_;  // by thread
  int* positions_;
  Buffer wave_;  // partials of split tiles

  std::vector<Tile> prepared_;  // by thread: the tile whose queries and positions it holds
  std::vector<Tile> tiles_;
  std::vector<Task> tasks_;
  std::vector<Merge> merges_;
  int wave_rows_used_ = 0;
};

}  // namespace brasa::cpu
