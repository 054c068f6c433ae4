#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/memory.h"
#include "weights/metadata.h"
#include "weights/tensor.h"

namespace brasa {

// A mapped GGUF file. Its tensors are views that last as long as it does; moving it keeps them valid.
class GgufFile {
 public:
  // Checks the whole header, and that every tensor lies within the file. Throws an Error that names the path.
  explicit GgufFile(const std::filesystem::path& path);
  GgufFile(GgufFile&&) = default;
  GgufFile& operator=(GgufFile&&) = default;

  const Metadata& metadata() const { return metadata_; }

  // In the file's order. Each has 1 to 4 positive dimensions, and its data is aligned to at least 8 bytes.
  std::span<const Tensor> tensors() const { return tensors_; }
  // Null if the file has no such tensor.
  const Tensor* find_tensor(std::string_view name) const;
  // Throws an Error that names a missing tensor.
  const Tensor& tensor(std::string_view name) const;

  // The whole file.
  std::span<const std::byte> bytes() const { return mapping_->bytes(); }

 private:
  void parse();

  std::shared_ptr<const Mapping> mapping_;
  Metadata metadata_;
  std::vector<Tensor> tensors_;
  std::unordered_map<std::string_view, const Tensor*> tensors_by_name_;
};

}  // namespace brasa
