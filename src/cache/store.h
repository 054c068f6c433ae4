#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/memory.h"
#include "cache/token_path.h"

namespace brasa {

// An exported page or state. It never changes, so the tiers may share it.
using Blob = std::shared_ptr<const Mapping>;

// A tier of the prefix tree below the device's pool.
class Store {
 public:
  virtual ~Store() = default;

  // The tails of what hangs after the prefix `before`.
  virtual std::vector<std::vector<Token>> tails(Pool pool, const PrefixKey& before) = 0;
  // The bytes, valid until the next call of any kind. Empty if they are gone or damaged; they are then not listed
  // again.
  virtual std::span<const std::byte> read(const Place& place, size_t size) = 0;
};

}  // namespace brasa
