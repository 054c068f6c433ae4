#include "engine/slot_transfer.h"

#include <algorithm>

#include "engine/retention.h"
#include "engine/sequence.h"

namespace brasa {
namespace {

using Clock = Sequence::Clock;

// Ascending; the latest, if there are too many for a file.
std::vector<int> likely_positions(const Sequence& sequence) {
  std::vector<int> positions;
  for (const auto [position, kind] : sequence.landmarks.all) {
    if (kind == Landmark::Kind::kLikely && position < sequence.path.size()) positions.push_back(position);
  }
  while (positions.size() >= SlotHeader::kMostStates) positions.erase(positions.begin());
  return positions;
}

}  // namespace

bool SlotSaver::advance(Sequence& sequence, Runner& runner, PrefixCache& cache, PrefixCache::Deadline deadline) {
  const Lease& lease = sequence.lease;
  const auto exported = [&](Pool pool, int32_t id) -> std::span<const std::byte> {
    buffer_.resize(runner.bytes(pool));
    runner.export_bytes(pool, id, buffer_);
    return buffer_;
  };
  while (file_.pages() < std::ssize(lease.pages)) {
    file_.add_page(exported(Pool::kPages, lease.pages[file_.pages()]));
    if (Clock::now() >= deadline) return false;
  }
  if (!cache.is_recurrent()) return true;
  for (const int position : likely_positions(sequence)) {
    if (const Blob state = cache.read_snapshot(sequence.path, position)) file_.add_state(position, state->bytes());
  }
  file_.add_state(lease.position, exported(Pool::kStates, lease.state));
  return true;
}

bool SlotLoader::advance(Sequence& sequence, Runner& runner, PrefixCache& cache, PrefixCache::Deadline deadline) {
  Lease& lease = sequence.lease;
  const TokenPath& path = sequence.path;
  while (sequence.remaining() > 0) {
    const int page = lease.position / kPageTokens;
    const int end = std::min((page + 1) * kPageTokens, path.size());
    cache.extend(lease, path, end);
    runner.import_bytes(Pool::kPages, lease.pages[page], file_.page(page));
    cache.commit(lease, path, end);
    if (sequence.remaining() > 0 && Clock::now() >= deadline) return false;
  }
  // Each passes through the lease's state. The last stays there, to be kept as any sequence's is.
  for (int index = 0; const int position : file_.state_positions()) {
    runner.import_bytes(Pool::kStates, lease.state, file_.state(index++));
    if (position < path.size()) cache.save_snapshot(path, position, lease.state, snapshot_worth(sequence, position));
  }
  return true;
}

}  // namespace brasa
