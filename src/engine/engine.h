#pragma once

#include <memory>

#include "cache/prefix_cache.h"
#include "engine/generation.h"
#include "engine/statistics.h"
#include "runtime/runner.h"

namespace brasa {

// Runs generations together, on a thread of its own. Any thread may call it.
class Engine {
 public:
  Engine(Runner& runner, EngineSettings settings, CacheSettings cache = {});
  // Finishes whatever is left with FinishReason::kCancelled, and saves the cache.
  ~Engine();

  // Throws an Error, and tells the listener nothing, if the generation is not valid.
  Ticket submit(Generation generation, std::shared_ptr<Listener> listener);
  // Takes effect before the next pass. Does nothing if the generation has finished.
  void cancel(Ticket ticket);

  int context() const;
  EngineStatistics statistics() const;

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace brasa
