#pragma once

#include <vector>

#include "backends/vulkan/device.h"

namespace brasa::vulkan {

// Memory that is reserved while planning, and has a location once it is committed.
struct Region {
  int buffer = -1;  // none, whose address is 0
  size_t offset = 0;

  Region operator+(size_t bytes) const { return {.buffer = buffer, .offset = offset + bytes}; }
  bool operator==(const Region&) const = default;
};

// Packs regions into a few large buffers, each exactly as long as it must be.
class Arena {
 public:
  Region reserve(size_t bytes);
  size_t reserved() const;
  void commit(const Device& device);

  Location operator[](Region region) const {
    return region.buffer < 0 ? Location() : buffers_[region.buffer].start + region.offset;
  }

 private:
  std::vector<size_t> sizes_;
  std::vector<Buffer> buffers_;
};

}  // namespace brasa::vulkan
