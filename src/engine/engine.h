#pragma once

#include <filesystem>
#include <functional>
#include <memory>

#include "cache/prefix_cache.h"
#include "engine/generation.h"
#include "engine/statistics.h"
#include "runtime/runner.h"

namespace brasa {

struct SlotReport {
  int tokens = 0;
  uint64_t bytes = 0;  // of the file
};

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
  // Of one cache scope's generations.
  EngineStatistics statistics(const std::string& scope = {}) const;

  // These three act on the last conversation that finished in a slot. They block while generations go on, and throw an
  // Error if they fail. `on_submit` gets a ticket that cancels them.
  using OnSubmit = std::function<void(Ticket)>;
  // What the cache has lost of the conversation is computed again.
  SlotReport save_slot(const SlotName& slot, const std::filesystem::path& file, const OnSubmit& on_submit = {});
  SlotReport restore_slot(const SlotName& slot, const std::filesystem::path& file, const OnSubmit& on_submit = {});
  // Empties the slot, and deletes from the cache what no other conversation shares. Returns the slot's tokens.
  int erase_slot(const SlotName& slot);

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace brasa
