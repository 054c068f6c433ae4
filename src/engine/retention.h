#pragma once

#include "cache/prefix_cache.h"
#include "engine/sequence.h"

// How much of what a sequence computed deserves to stay in the cache.
namespace brasa {

// Of a snapshot at this position of a running sequence.
PrefixCache::Worth snapshot_worth(const Sequence& sequence, int position);

// Gives the snapshots that a sequence has passed the worth that they have now. Above all, the one at which the previous
// step of its conversation ended is no longer awaited.
void revalue_snapshots(const Sequence& sequence, PrefixCache& cache);

// Ends the sequence's lease, leaving what it computed in the cache. If its state is sound, that is kept too, so that a
// retry, a resumption or the next turn starts where it stopped.
void retire(Sequence& sequence, PrefixCache& cache, bool state_is_sound);

}  // namespace brasa
