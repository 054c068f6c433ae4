#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "weights/safetensors.h"

namespace brasa {

// Weights that are read row by row: one of a checkpoint's tensors, or something put together from several. Nothing is
// read until `read_row` is called, which several threads may do at once.
struct Source {
  std::string name;            // the checkpoint's, for messages
  std::vector<int64_t> shape;  // GGUF order, fastest index first
  std::function<void(int64_t row, std::span<float> values)> read_row;
};

// `tensor` must outlive the result. All of these throw an Error that names a tensor whose shape does not fit.
Source source_of(const CheckpointTensor& tensor);

// FP8 checkpoints multiply each block of a matrix by an entry of `scales`.
struct BlockSize {
  int rows = 0;
  int columns = 0;
};
Source scaled_by_block(Source matrices, Source scales, BlockSize block);

// Matrices of one shape, back to back.
Source stacked(std::vector<Source> matrices);

// From a stack of matrices, the first (0) or the second (1) half of the rows of each.
Source half_of_each(Source stack, int half);

}  // namespace brasa
