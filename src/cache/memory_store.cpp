#include "cache/memory_store.h"

#include <algorithm>

namespace brasa {

MemoryStore::Index::iterator MemoryStore::locate(const Place& place) {
  const auto [first, last] = index_.equal_range(place.before);
  const auto found = std::find_if(first, last, [&](const auto& link) { return link.second->second.place == place; });
  return found == last ? index_.end() : found;
}

bool MemoryStore::make_room(size_t size) {
  if (size > limit_) return false;
  while (bytes_ + size > limit_) {
    auto& [priority, entry] = *ranking_.begin();
    floor_ = priority;
    on_evict_(entry);
    erase(entry.place);
  }
  return true;
}

void MemoryStore::insert(Entry entry, double worth) {
  erase(entry.place);
  const size_t size = entry.blob->bytes().size();
  const auto ranked = ranking_.emplace(floor_ + worth / size, std::move(entry));
  index_.emplace(ranked->second.place.before, ranked);
  bytes_ += size;
}

MemoryStore::Entry* MemoryStore::find(const Place& place) {
  const auto link = locate(place);
  return link == index_.end() ? nullptr : &link->second->second;
}

void MemoryStore::renew(const Place& place, double worth) {
  if (const Entry* entry = find(place)) insert(*entry, worth);
}

void MemoryStore::erase(const Place& place) {
  const auto link = locate(place);
  if (link == index_.end()) return;
  bytes_ -= link->second->second.blob->bytes().size();
  ranking_.erase(link->second);
  index_.erase(link);
}

void MemoryStore::visit_by_priority(const std::function<bool(Entry&)>& visit) {
  for (auto ranked = ranking_.rbegin(); ranked != ranking_.rend() && visit(ranked->second); ++ranked) {
  }
}

std::vector<std::vector<Token>> MemoryStore::tails(Pool pool, const PrefixKey& before) {
  std::vector<std::vector<Token>> found;
  for (auto [link, last] = index_.equal_range(before); link != last; ++link) {
    const Place& place = link->second->second.place;
    if (place.pool == pool) found.push_back(place.tail);
  }
  return found;
}

std::span<const std::byte> MemoryStore::read(const Place& place, size_t /*size*/) {
  const Entry* entry = find(place);
  return entry != nullptr ? entry->blob->bytes() : std::span<const std::byte>();
}

}  // namespace brasa
