#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "base/atomic_file.h"
#include "weights/metadata.h"
#include "weights/tensor.h"

namespace brasa {

// Writes a GGUF file, whose tensors' data may come in pieces, in any order and from several threads. The file appears
// under its name at commit(); a writer destroyed before that leaves nothing behind.
class GgufWriter {
 public:
  // Takes the name, type and shape of each tensor, but not its data. Throws if the disk has no room for the file.
  GgufWriter(const std::filesystem::path& path, const Metadata& metadata, std::span<const Tensor> tensors);

  // Stores `bytes` at `offset` within the data of tensors[index].
  void write(size_t index, uint64_t offset, std::span<const std::byte> bytes);
  // Throws if any data is still missing.
  void commit();

 private:
  struct Extent {
    uint64_t start;
    uint64_t size;
  };
  struct Layout;
  GgufWriter(const std::filesystem::path& path, const Layout& layout);

  std::vector<Extent> extents_;  // of each tensor's data in the file
  std::atomic<uint64_t> unwritten_ = 0;
  AtomicFile file_;
};

// Writes tensors that are already in memory.
void write_gguf(const std::filesystem::path& path, const Metadata& metadata, std::span<const Tensor> tensors);

}  // namespace brasa
