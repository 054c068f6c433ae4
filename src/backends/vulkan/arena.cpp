#include "backends/vulkan/arena.h"

#include <numeric>

#include "base/arithmetic.h"

namespace brasa::vulkan {
namespace {

constexpr size_t kAlignment = 256;
constexpr size_t kBufferBytes = size_t{1} << 30;  // every device can allocate this

}  // namespace

Region Arena::reserve(size_t bytes) {
  if (bytes == 0) return {};
  bytes = round_up(bytes, kAlignment);
  if (sizes_.empty() || sizes_.back() + bytes > kBufferBytes) sizes_.push_back(0);
  const Region region = {.buffer = static_cast<int>(sizes_.size()) - 1, .offset = sizes_.back()};
  sizes_.back() += bytes;
  return region;
}

size_t Arena::reserved() const { return std::reduce(sizes_.begin(), sizes_.end()); }

void Arena::commit(const Device& device) {
  for (const size_t size : sizes_) buffers_.push_back(device.allocate(size, Device::Memory::kDevice));
}

}  // namespace brasa::vulkan
