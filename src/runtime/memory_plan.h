#pragma once

#include <cstddef>
#include <optional>

#include "ops/capacity.h"

namespace brasa {

// What the pools are sized from. Sizes are in bytes.
struct MemoryRequest {
  MemoryNeeds needs;
  int states = 0;
  size_t other = 0;      // the rest of the process: code, tokenizer, buffers
  size_t available = 0;  // on this machine, the model's own file in the page cache included
  int trained_context = 0;
  std::optional<int> pool_tokens;
  std::optional<size_t> cache_ram;
};

struct MemoryPlan {
  int pages = 0;
  int context = 0;  // the most tokens of one sequence
  size_t cache_ram = 0;
  size_t pool_bytes = 0;
  size_t state_bytes = 0;
  size_t when_full = 0;  // everything
};

// Sizes what the request leaves open so that all of it fits in memory when full. The pool is then as long as the
// trained context, or what fits, and host memory for the prefix cache takes up to 8 GiB of the rest. Only experts
// may be left without room, since they can be paged in.
MemoryPlan plan_memory(const MemoryRequest& request);

}  // namespace brasa
