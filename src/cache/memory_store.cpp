#include "cache/memory_store.h"

#include <algorithm>

namespace brasa {

bool MemoryStore::make_room(size_t size, double worth) {
  if (size > limit_) return false;
  auto kept = ranking_.begin();
  for (size_t left = bytes_; left + size > limit_; left -= (kept++)->second.blob->bytes().size()) {
    if (kept->first <= floor_ + worth / size) continue;
    floor_ += worth / limit_;  // the rest age as fast as if entries like this one were passing through
    return false;
  }
  while (ranking_.begin() != kept) {
    auto& [priority, entry] = *ranking_.begin();
    floor_ = std::max(floor_, priority);
    on_evict_(entry);
    erase(entry.place);
  }
  return true;
}

void MemoryStore::insert(Entry entry, double worth) {
  erase(entry.place);
  const size_t size = entry.blob->bytes().size();
  const auto ranked = ranking_.emplace(floor_ + worth / size, std::move(entry));
  index_.emplace(ranked->second.place, ranked);
  bytes_ += size;
}

MemoryStore::Entry* MemoryStore::find(const Place& place) {
  const auto link = index_.find(place);
  return link == index_.end() ? nullptr : &link->second->second;
}

void MemoryStore::renew(const Place& place, double worth, bool raise_only) {
  Ranking::iterator& ranked = index_.at(place);
  const double priority = floor_ + worth / ranked->second.blob->bytes().size();
  if (raise_only && priority < ranked->first) return;
  auto node = ranking_.extract(ranked);
  node.key() = priority;
  ranked = ranking_.insert(std::move(node));
}

void MemoryStore::erase(const Place& place) {
  const auto link = index_.find(place);
  if (link == index_.end()) return;
  bytes_ -= link->second->second.blob->bytes().size();
  ranking_.erase(link->second);
  index_.erase(link);
}

void MemoryStore::visit_by_priority(const std::function<bool(Entry&)>& visit) {
  for (auto ranked = ranking_.rbegin(); ranked != ranking_.rend() && visit(ranked->second); ++ranked) {
  }
}

// In sorted order, the closest is on one side or the other.
Place MemoryStore::closest_page(const Place& wanted) {
  Place best;
  const auto after = index_.lower_bound(wanted);
  if (after != index_.end()) take_if_closer(best, after->first, wanted);
  if (after != index_.begin()) take_if_closer(best, std::prev(after)->first, wanted);
  return best;
}

// No stored start of a tail is longer than what that shares with the place sorted just before it.
std::vector<int> MemoryStore::states_up_to(Place last) {
  std::vector<int> lengths;
  for (auto after = index_.upper_bound(last); after != index_.begin(); after = index_.upper_bound(last)) {
    const Place& stored = std::prev(after)->first;
    if (stored.pool != last.pool || stored.before != last.before) break;
    int length = common_length(stored.tail, last.tail);
    if (length == std::ssize(stored.tail)) lengths.push_back(length--);
    if (length < 0) break;
    last.tail.resize(length);
  }
  return lengths;
}

bool MemoryStore::has_pages_after(const PrefixKey& before) {
  const auto first = index_.lower_bound({.before = before});
  return first != index_.end() && first->first.pool == Pool::kPages && first->first.before == before;
}

Blob MemoryStore::read(const Place& place) {
  const Entry* entry = find(place);
  return entry != nullptr ? entry->blob : nullptr;
}

}  // namespace brasa
