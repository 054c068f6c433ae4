#include "engine/retention.h"

#include <algorithm>

namespace brasa {
namespace {

// A shorter prompt, such as a request for a title, is quick to compute and seldom comes back.
constexpr int kShortPrompt = 1024;

// How likely a sequence's prefix is to be asked for again, relative to a short one's.
constexpr double kOneOff = 1;
constexpr double kConversation = 4;
// It will be back for certain: it is suspended, or its agent is running a tool, which may be a team of sub-agents.
constexpr double kAwaited = 32;

bool is_long(const Sequence& sequence) { return sequence.usage.prompt_tokens >= kShortPrompt; }

double likelihood(const Sequence& sequence) { return is_long(sequence) ? kConversation : kOneOff; }

}  // namespace

PrefixCache::Worth snapshot_worth(const Sequence& sequence, int position) {
  const auto& all = sequence.landmarks.all;
  const auto next = std::ranges::lower_bound(all, position, {}, &Landmark::position);
  // A prompt that ended at a landmark took its snapshot one token earlier.
  const auto kind = next != all.end() && next->position <= position + 1 ? next->kind : Landmark::Kind::kPassing;
  const bool durable = kind != Landmark::Kind::kPassing && is_long(sequence);
  // A likely snapshot stands for its whole prefix; any other saves only the way from the one before.
  if (kind == Landmark::Kind::kLikely) return {.value = likelihood(sequence) * position, .durable = durable};
  const int gap = position - (next != all.begin() ? std::prev(next)->position : 0);
  return {.value = (kind == Landmark::Kind::kOpening ? likelihood(sequence) : kOneOff) * gap, .durable = durable};
}

void revalue_snapshots(const Sequence& sequence, PrefixCache& cache) {
  if (!cache.is_recurrent()) return;
  for (const int position : cache.snapshots(sequence.path, sequence.lease.position)) {
    const PrefixCache::Worth worth = snapshot_worth(sequence, position);
    // What is of no use to this sequence in the opening is where other conversations part.
    if (worth.durable || position > sequence.landmarks.opening_end) {
      cache.revalue_snapshot(sequence.path, position, worth);
    }
  }
}

void retire(Sequence& sequence, PrefixCache& cache, bool state_is_sound) {
  const int position = sequence.lease.position;
  const bool suspended = !sequence.outcome;
  const int expected = suspended ? sequence.path.size() : sequence.landmarks.reply_start;  // to come back
  const double value = suspended || sequence.called_tool ? kAwaited : likelihood(sequence);
  if (cache.is_recurrent() && sequence.restored) {
    revalue_snapshots(sequence, cache);
    const std::vector<int> passed = cache.snapshots(sequence.path, std::min(position, expected));
    if (position > expected && !passed.empty()) {
      cache.revalue_snapshot(sequence.path, passed.back(),
                             {.value = value * passed.back(), .durable = is_long(sequence)});
    }
    if (state_is_sound && !sequence.awaits_state() && position > 0) {
      const int saved = position > expected ? position - expected : position;
      cache.save_snapshot(sequence.path, position, sequence.lease.state, {.value = value * saved});
    }
  }
  // A reply often comes back reworded, so its tokens are never awaited.
  cache.release(sequence.lease, expected, {.value = value, .durable = is_long(sequence)},
                suspended ? kAwaited : likelihood(sequence));
  sequence.restored = false;
  sequence.match.reset();
}

}  // namespace brasa
