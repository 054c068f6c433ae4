#pragma once

#include "cache/prefix_cache.h"
#include "engine/sequence.h"

// How much of what a sequence computed deserves to stay in the cache.
namespace brasa {

// Of the snapshot at sequence.landmarks[index].
PrefixCache::Worth landmark_worth(const Sequence& sequence, size_t index);

// Ends the sequence's lease, leaving what it computed in the cache. If its state is sound, that is kept too, so that a
// retry, a resumption or the next turn starts where it stopped.
void retire(Sequence& sequence, PrefixCache& cache, bool state_is_sound);

}  // namespace brasa
