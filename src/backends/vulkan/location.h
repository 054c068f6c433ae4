#pragma once

#include <cstddef>
#include <cstdint>

struct VkBuffer_T;

namespace brasa::vulkan {

using Address = uint64_t;

// A place in a buffer: shaders know it by its address, and copies by buffer and offset.
struct Location {
  VkBuffer_T* buffer = nullptr;
  size_t offset = 0;
  Address address = 0;

  Location operator+(size_t bytes) const {
    return {.buffer = buffer, .offset = offset + bytes, .address = address + bytes};
  }
};

}  // namespace brasa::vulkan
