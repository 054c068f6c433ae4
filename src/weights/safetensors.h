#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "base/memory.h"
#include "weights/tensor.h"

namespace brasa {

// A mapped safetensors file of F32, F16 and BF16 tensors. They are views that last as long as it does; moving it keeps
// them valid.
class SafetensorsFile {
 public:
  // Checks that the tensors lie within the file and do not overlap. Throws an Error that names the path.
  explicit SafetensorsFile(const std::filesystem::path& path);

  // In the file's order. Shapes are in GGUF order, the reverse of PyTorch's, and the data has no alignment.
  std::span<const Tensor> tensors() const { return tensors_; }

 private:
  Mapping mapping_;
  std::vector<Tensor> tensors_;
};

}  // namespace brasa
