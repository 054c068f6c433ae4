#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/memory.h"

namespace brasa {

// A view of a checkpoint's tensor. Its data has no alignment.
struct CheckpointTensor {
  struct Type {
    std::string_view name;  // "F32", "F16", "BF16" or "F8_E4M3"
    int bytes;
    void (*decode)(const std::byte* data, std::span<float> values);
  };

  std::string name;
  const Type* type = nullptr;
  std::vector<int64_t> shape;  // in GGUF order, the reverse of PyTorch's
  std::span<const std::byte> data;

  // Fills `values` from the one with index `first` on.
  void read(int64_t first, std::span<float> values) const { type->decode(&data[first * type->bytes], values); }
};

// A mapped safetensors file. Its tensors last as long as it does; moving it keeps them valid.
class SafetensorsFile {
 public:
  // Checks that the tensors lie within the file and do not overlap. Throws an Error that names the path.
  explicit SafetensorsFile(const std::filesystem::path& path);

  // In the file's order.
  std::span<const CheckpointTensor> tensors() const { return tensors_; }

 private:
  Mapping mapping_;
  std::vector<CheckpointTensor> tensors_;
};

}  // namespace brasa
