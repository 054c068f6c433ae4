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
  // Asks for a snapshot there, as a place where prompts are known to part.
  void add_branch(int position);

  Ticket ticket;
  std::shared_ptr<Listener> listener;
  TokenPath path;  // the prompt, then what was generated
  Sampler sampler;
  std::vector<Landmark> landmarks;  // ascending
  int max_tokens;
  bool reuse_cache;

  std::optional<PrefixCache::Match> match;  // as of the last look, which is repeated before it is relied on
  Lease lease;
  bool restored = false;  // the lease has reached match->length
  int times_overtaken = 0;
  bool called_tool = false;

  Usage usage;
  Clock::time_point submitted = Clock::now();
  std::optional<Clock::time_point> started;
  Clock::time_point first_token;
  std::optional<Outcome> outcome;  // set once it is over
};

}  // namespace brasa
