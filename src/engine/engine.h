#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "engine/generation.h"
#include "runtime/runner.h"

namespace brasa {

struct EngineSettings {
  int context = 0;                   // the most tokens that one sequence may hold
  std::vector<Token> end_tokens;     // end a generation
  std::vector<Token> unused_tokens;  // filler in the vocabulary, which is never sampled
};

// Runs generations together, on a thread of its own. Any thread may call it.
class Engine {
 public:
  enum class Ticket : uint64_t {};

  Engine(Runner& runner, EngineSettings settings);
  // Finishes whatever is left with FinishReason::kCancelled.
  ~Engine();

  Ticket submit(Generation generation, std::shared_ptr<Listener> listener);
  // Takes effect before the next pass. Does nothing if the generation has finished.
  void cancel(Ticket ticket);

  int context() const;

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace brasa
