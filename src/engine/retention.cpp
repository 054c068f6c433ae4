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

double likelihood(const Sequence& sequence) {
  if (!sequence.outcome || sequence.called_tool) return kAwaited;
  return is_long(sequence) ? kConversation : kOneOff;
}

}  // namespace

PrefixCache::Worth landmark_worth(const Sequence& sequence, size_t index) {
  const auto [position, kind] = sequence.landmarks[index];
  const bool durable = kind != Landmark::Kind::kPassing && is_long(sequence);
  // A likely snapshot stands for its whole prefix; any other saves only the way from the one before.
  if (kind == Landmark::Kind::kLikely) return {.value = likelihood(sequence) * position, .durable = durable};
  const int gap = position - (index > 0 ? sequence.landmarks[index - 1].position : 0);
  return {.value = (kind == Landmark::Kind::kOpening ? kConversation : kOneOff) * gap, .durable = durable};
}

void retire(Sequence& sequence, PrefixCache& cache, bool state_is_sound) {
  const int position = sequence.lease.position;
  if (cache.is_recurrent() && sequence.restored) {
    int last_landmark = 0;
    for (size_t i = 0; i < sequence.landmarks.size() && sequence.landmarks[i].position <= position; ++i) {
      last_landmark = sequence.landmarks[i].position;
      cache.revalue_snapshot(sequence.path, last_landmark, landmark_worth(sequence, i));
    }
    if (state_is_sound && position > last_landmark) {
      const double saved = sequence.outcome ? position - last_landmark : position;
      cache.save_snapshot(sequence.path, position, sequence.lease.state, {.value = likelihood(sequence) * saved});
    }
  }
  // A reply often comes back reworded, so its tokens are worth less than the prompt's.
  const double reply = sequence.outcome ? std::min(likelihood(sequence), kConversation) : kAwaited;
  cache.release(sequence.lease, sequence.usage.prompt_tokens,
                {.value = likelihood(sequence), .durable = is_long(sequence)}, {.value = reply});
  sequence.restored = false;
  sequence.match.reset();
}

}  // namespace brasa
