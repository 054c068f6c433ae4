#pragma once

#include <memory>
#include <vector>

#include "base/memory.h"
#include "cache/token_path.h"

namespace brasa {

// An exported page or state, which the tiers may share.
using Blob = std::shared_ptr<const Mapping>;

// A tier of the prefix tree below the device's pool. No call looks at all that hangs after a prefix, since every cached
// conversation may part from one system prompt.
class Store {
 public:
  virtual ~Store() = default;

  // The page beside `wanted` whose tail shares the most leading tokens with its own. That may be none of them.
  virtual Place closest_page(const Place& wanted) = 0;
  // The lengths of the starts of `last.tail` that have a state, longest first.
  virtual std::vector<int> states_up_to(Place last) = 0;
  virtual bool has_pages_after(const PrefixKey& before) = 0;
  // Null if it is gone or damaged; it is then not found again. The next read may overwrite the bytes.
  virtual Blob read(const Place& place) = 0;
  virtual void erase(const Place& place) = 0;
};

// Makes `best` the other page, if that shares more leading tokens with `wanted`.
inline void take_if_closer(Place& best, const Place& other, const Place& wanted) {
  if (other.pool != wanted.pool || other.before != wanted.before) return;
  if (common_length(other.tail, wanted.tail) > common_length(best.tail, wanted.tail)) best = other;
}

}  // namespace brasa
