#include "backends/vulkan/weights.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/parallel.h"

namespace brasa::vulkan {
namespace {

// Where each plane starts, and then where the last ends, when they hold so many units.
std::array<size_t, kPlanes + 1> plane_offsets(const WeightLayout& layout, size_t units) {
  std::array<size_t, kPlanes + 1> offsets = {};
  for (int plane = 0; plane < kPlanes; ++plane) offsets[plane + 1] = offsets[plane] + layout.plane_bytes(plane, units);
  return offsets;
}

void copy_once(Location from, Location to, size_t bytes, Recording& recording) {
  CommandList list;
  list.copy(from, to, bytes);
  recording.run(list);
}

}  // namespace

uint32_t Matrix::row_units() const { return row_stride(columns) / format->layout.unit_weights(); }
uint32_t Matrix::bands() const { return divide_up(rows, kBand); }
uint32_t Matrix::plane_units() const { return round_up(experts * bands() * kBand * row_units(), 128); }
size_t Matrix::bytes() const { return 4 * format->table.size() + plane_offsets(format->layout, plane_units()).back(); }

Matrix Weights::add(Matrix shape, RowSource source) {
  // Shaders index a plane with 32 bits.
  if (16.0 * shape.experts * shape.bands() * kBand * shape.row_units() >= 0x1p32) {
    throw Error("a matrix of {} x {} x {} is too large for a GPU", shape.columns, shape.rows, shape.experts);
  }
  shape.region = arena_.reserve(shape.bytes());
  bytes_ += shape.bytes();
  matrices_.emplace_back(shape, std::move(source));
  return shape;
}

Region Weights::add_floats(size_t count, std::function<void(std::span<float>)> fill) {
  const size_t bytes = sizeof(float) * row_stride(count);
  bytes_ += bytes;
  return floats_.emplace_back(Floats{.region = arena_.reserve(bytes), .count = count, .fill = std::move(fill)}).region;
}

Region Weights::add_floats(const Tensor& tensor) {
  return add_floats(tensor.columns() * tensor.rows(),
                    [&tensor](std::span<float> values) { std::ranges::copy(tensor.to_floats(), values.begin()); });
}

void Weights::upload(Recording& recording, const Buffer& staging, int threads) const {
  for (const Floats& floats : floats_) {
    std::vector<float> values(row_stride(floats.count));
    floats.fill(std::span(values).first(floats.count));
    copy_to_device(std::as_bytes(std::span(values)), arena_[floats.region], recording, staging);
  }
  for (const auto& [matrix, source] : matrices_) upload(matrix, source, recording, staging, threads);
}

void Weights::upload(const Matrix& matrix, const RowSource& source, Recording& recording, const Buffer& staging,
                     int threads) const {
  const GpuFormat& format = *matrix.format;
  copy_to_device(std::as_bytes(std::span(format.table)), arena_[matrix.region], recording, staging);
  const Location planes = arena_[matrix.region] + 4 * format.table.size();
  const auto device_offsets = plane_offsets(format.layout, matrix.plane_units());
  const size_t band_units = kBand * matrix.row_units();
  const size_t bands = matrix.experts * matrix.bands();
  const size_t most_bands = staging.size / plane_offsets(format.layout, band_units).back();

  for (size_t first = 0; first < bands; first += most_bands) {
    const size_t count = std::min(most_bands, bands - first);
    const auto offsets = plane_offsets(format.layout, count * band_units);
    const auto start_of = [&](int plane, size_t band) { return format.layout.plane_bytes(plane, band * band_units); };
    parallel_for(count, threads, [&](size_t band) {
      std::array<std::byte*, kPlanes> row_starts;
      for (int plane = 0; plane < kPlanes; ++plane) {
        row_starts[plane] = staging.host + offsets[plane] + start_of(plane, band);
        std::fill_n(row_starts[plane], start_of(plane, 1), std::byte{0});
      }
      const uint32_t first_row = (first + band) % matrix.bands() * kBand;
      for (uint32_t row = first_row; row < std::min(first_row + kBand, matrix.rows); ++row) {
        format.rearrange(source((first + band) / matrix.bands(), row), row_starts);
        for (int plane = 0; plane < kPlanes; ++plane) row_starts[plane] += format.layout.element_bytes[plane];
      }
    });
    CommandList list;
    for (int plane = 0; plane < kPlanes; ++plane) {
      list.copy(staging.start + offsets[plane], planes + device_offsets[plane] + start_of(plane, first),
                start_of(plane, count));
    }
    recording.run(list);
  }
}

void copy_to_device(std::span<const std::byte> from, Location to, Recording& recording, const Buffer& staging) {
  for (size_t at = 0; at < from.size(); at += staging.size) {
    const size_t bytes = std::min(staging.size, from.size() - at);
    std::copy_n(&from[at], bytes, staging.host);
    copy_once(staging.start, to + at, bytes, recording);
  }
}

void copy_to_host(Location from, std::span<std::byte> to, Recording& recording, const Buffer& staging) {
  for (size_t at = 0; at < to.size(); at += staging.size) {
    const size_t bytes = std::min(staging.size, to.size() - at);
    copy_once(from + at, staging.start, bytes, recording);
    std::copy_n(staging.host, bytes, &to[at]);
  }
}

}  // namespace brasa::vulkan
