#pragma once

#include <functional>
#include <map>

#include "cache/store.h"

namespace brasa {

// Recurrent snapshots and displaced pages in host memory, within a strict bound. Eviction is by GreedyDual-Size: an
// entry's priority is the compute that it is expected to save for each byte, plus the priority of the last one evicted.
class MemoryStore : public Store {
 public:
  struct Entry {
    Place place;
    Blob blob;
    bool unsaved = false;  // belongs on disk and is not there yet
  };

  // `on_evict` sees each entry that is about to go for lack of space.
  MemoryStore(size_t limit, std::function<void(Entry&)> on_evict) : limit_(limit), on_evict_(std::move(on_evict)) {}

  size_t bytes() const { return bytes_; }
  size_t limit() const { return limit_; }

  // Evicts until `size` more bytes fit, before they are allocated. Returns false, evicting nothing, if they never can
  // or if something better would have to go. `worth` is the number of tokens that they are expected to save computing.
  bool make_room(size_t size, double worth);
  // After make_room.
  void insert(Entry entry, double worth);
  Entry* find(const Place& place);
  // Gives an entry the priority of a new one of this worth. With `raise_only`, it keeps a higher one.
  void renew(const Place& place, double worth, bool raise_only);
  // Calls `visit` on the entries, most valuable first, for as long as it returns true.
  void visit_by_priority(const std::function<bool(Entry&)>& visit);

  Place closest_page(const Place& wanted) override;
  std::vector<int> states_up_to(Place last) override;
  bool has_pages_after(const PrefixKey& before) override;
  Blob read(const Place& place) override;
  void erase(const Place& place) override;

 private:
  // Of equal priorities the oldest goes first. Pages arrive from the end of a prefix, so they also leave from it.
  using Ranking = std::multimap<double, Entry>;

  size_t limit_;
  std::function<void(Entry&)> on_evict_;
  Ranking ranking_;
  std::map<Place, Ranking::iterator> index_;
  size_t bytes_ = 0;
  double floor_ = 0;
};

}  // namespace brasa
