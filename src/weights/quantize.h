#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "weights/gguf.h"
#include "weights/metadata.h"
#include "weights/recipe.h"

namespace brasa {

// A tensor on its way into a GGUF file.
struct SourceTensor {
  std::string name;            // the GGUF name
  std::vector<int64_t> shape;  // GGUF order, fastest index first
  // Fills `values` with values.size() / shape[0] whole rows, from `first_row` on. Several threads call it at once.
  std::function<void(int64_t first_row, std::span<float> values)> read_rows;
  // The same weights in a GGUF format, if they have one. A recipe that asks for that format gets them unchanged.
  const Tensor* stored = nullptr;
};

struct QuantizeOptions {
  int threads = 1;
  // Counts the bytes of tensor data written. Called from any of the threads, one call at a time. Throwing from it
  // abandons the file.
  std::function<void(uint64_t done, uint64_t total)> progress;
};

// Writes a GGUF file of `metadata` and `tensors`, in the formats that the recipe assigns, and sets general.file_type
// and general.quantization_version. It needs a few megabytes a thread, and the file does not depend on the number of
// threads. A weight that is not finite is an Error that names its tensor. After any failure `path` is as it was.
void quantize(const std::filesystem::path& path, Metadata metadata, std::span<const SourceTensor> tensors,
              const Recipe& recipe, const QuantizeOptions& options = {});

// The same, from another GGUF file.
void quantize(const std::filesystem::path& path, const GgufFile& source, const Recipe& recipe,
              const QuantizeOptions& options = {});

}  // namespace brasa
