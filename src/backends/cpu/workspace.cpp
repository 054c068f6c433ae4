#include "backends/cpu/workspace.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace brasa::cpu {

size_t row_stride(size_t width) {
  constexpr size_t kLineFloats = 16;
  return (divide_up(width, kLineFloats) | 1) * kLineFloats;
}

Buffer Workspace::scratch_rows(size_t rows, size_t width) {
  return {.data = scratch<float>(rows * row_stride(width)), .stride = row_stride(width)};
}

size_t Workspace::scratch_bytes() const {
  size_t bytes = 0;
  for (const Mapping& mapping : scratch_) bytes += mapping.bytes().size();
  return bytes;
}

void Workspace::touch_scratch() {
  for (const Mapping& mapping : scratch_) mapping.commit();
}

const float* Workspace::floats(ops::Weight weight) {
  const auto [entry, is_new] = floats_.try_emplace(weight);
  if (is_new) entry->second = program_[weight].to_floats();
  return entry->second.data();
}

void PreparedNorm::apply(const Kernels& kernels, std::span<const float> input, float* output) const {
  if (weight != nullptr) return kernels.normalize(input, weight, epsilon, output);
  std::ranges::copy(input, output);
}

}  // namespace brasa::cpu
