#pragma once

#include <functional>
#include <vector>

#include "backends/vulkan/arena.h"
#include "backends/vulkan/recording.h"
#include "backends/vulkan/weight_layout.h"

namespace brasa::vulkan {

// Rows of one format, as weight_layout.h describes. Each expert starts a new band.
struct Matrix {
  const GpuFormat* format = nullptr;
  uint32_t columns = 0;
  uint32_t rows = 0;  // of one expert
  uint32_t experts = 1;
  Region region;

  uint32_t row_units() const;
  uint32_t bands() const;        // of one expert
  uint32_t plane_units() const;  // padded so that every plane is aligned
  size_t bytes() const;
};

// All that is copied to the device once. It is listed while planning, and read only by upload().
class Weights {
 public:
  // The stored bytes of a row; none for a row of zeros.
  using RowSource = std::function<std::span<const std::byte>(uint32_t expert, uint32_t row)>;

  explicit Weights(Arena& arena) : arena_(arena) {}

  Matrix add(Matrix shape, RowSource source);
  // `count` floats, followed by zeros up to a row's stride.
  Region add_floats(size_t count, std::function<void(std::span<float>)> fill);
  Region add_floats(const Tensor& tensor);

  size_t bytes() const { return bytes_; }
  void upload(Recording& recording, const Buffer& staging, int threads) const;

 private:
  struct Floats {
    Region region;
    size_t count;
    std::function<void(std::span<float>)> fill;
  };

  void upload(const Matrix& matrix, const RowSource& source, Recording& recording, const Buffer& staging,
              int threads) const;

  Arena& arena_;
  size_t bytes_ = 0;
  std::vector<std::pair<Matrix, RowSource>> matrices_;
  std::vector<Floats> floats_;
};

// Rows of activations start at multiples of this many floats.
constexpr uint32_t row_stride(uint32_t width) { return (width + 31) / 32 * 32; }

// Copies through a staging buffer of any size.
void copy_to_device(std::span<const std::byte> from, Location to, Recording& recording, const Buffer& staging);
void copy_to_host(Location from, std::span<std::byte> to, Recording& recording, const Buffer& staging);

}  // namespace brasa::vulkan
