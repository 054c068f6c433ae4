#include "runtime/memory_plan.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ops/batch.h"

namespace brasa {
namespace {

constexpr size_t kLargestCacheRam = size_t{8} << 30;
constexpr int kSmallestPool = 4096;  // tokens

size_t minus(size_t a, size_t b) { return a > b ? a - b : 0; }

}  // namespace

MemoryPlan plan_memory(const MemoryRequest& request) {
  const MemoryNeeds& needs = request.needs;
  MemoryPlan plan = {.state_bytes = needs.state * request.states};
  const size_t fixed = needs.weights + needs.scratch + request.other + plan.state_bytes;
  // A quarter of what is left stays with the agents, their compilers and the page cache.
  const size_t spare = minus(request.available, fixed) / 4 * 3;
  // Experts can be paged in. When they fill the memory, a usable context is worth an eighth of their place.
  const size_t room = std::max(spare, std::min(needs.experts, minus(request.available, fixed - needs.experts)) / 8);

  const size_t pool_room = request.cache_ram ? minus(room, *request.cache_ram) : room / 3 * 2;
  const size_t fitting_tokens = pool_room / std::max<size_t>(needs.page, 1) * kPageTokens;
  const auto default_tokens =
      std::min<size_t>(std::max<size_t>(fitting_tokens, kSmallestPool), request.trained_context);
  plan.pages = divide_up(request.pool_tokens.value_or(static_cast<int>(default_tokens)), kPageTokens);
  plan.context = std::min(plan.pages * kPageTokens, request.trained_context);
  plan.pool_bytes = needs.page * plan.pages;
  plan.cache_ram = request.cache_ram.value_or(std::min(kLargestCacheRam, minus(room, plan.pool_bytes)));
  plan.when_full = fixed + plan.pool_bytes + plan.cache_ram;
  return plan;
}

}  // namespace brasa
