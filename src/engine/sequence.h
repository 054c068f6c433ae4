#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <vector>

#include "cache/prefix_cache.h"
#include "engine/generation.h"
#include "engine/landmarks.h"

namespace brasa {

// One generation inside the engine. It waits, holds a lease while it runs, and may be suspended to wait again.
struct Sequence {
  using Clock = std::chrono::steady_clock;

  // Throws an Error if the generation cannot run. It is called on the submitter's thread, to spare the engine's.
  Sequence(Ticket id, Generation generation, std::shared_ptr<Listener> events, const EngineSettings& settings,
           int vocabulary_size);

  int remaining() const { return path.size() - lease.position; }
  bool is_restoring() const { return !restored; }
  // One token to go: a stream, or a prompt whose last token is all that is left.
  bool is_decoding() const { return restored && remaining() == 1; }
  // How many of its tokens may come from the cache. Without reuse_cache, those that it computed before a suspension.
  int reusable() const { return reuse_cache || usage.generated_tokens > 0 ? path.size() - 1 : usage.processed_tokens; }
  // Asks for a snapshot there. A landmark that is there already can only become likelier.
  void add_landmark(Landmark landmark);

  Ticket ticket;
  std::shared_ptr<Listener> listener;
  TokenPath path;  // the prompt, then what was generated
  Sampler sampler;
  Landmarks landmarks;
  int max_tokens;
  bool reuse_cache;

  std::optional<PrefixCache::Match> match;  // as of the last look, which is repeated before it starts
  Lease lease;
  bool restored = false;  // the lease has reached match->length
  int times_overtaken = 0;
  int shortest_wait = 0;  // tokens to go before it, or a request that waits for its prefix, can answer
  bool called_tool = false;

  Usage usage;
  Clock::time_point submitted = Clock::now();
  std::optional<Clock::time_point> started;
  Clock::time_point first_token;
  std::optional<Outcome> outcome;  // set once it is over
};

}  // namespace brasa
