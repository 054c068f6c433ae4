#include "models/conversion/source.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"

namespace brasa {

Source source_of(const CheckpointTensor& tensor) {
  const auto read_row = [&tensor](int64_t row, std::span<float> values) {
    tensor.read(row * tensor.shape.front(), values);
  };
  return {.name = tensor.name, .shape = tensor.shape, .read_row = read_row};
}

Source scaled_by_block(Source matrices, Source scales, BlockSize block) {
  std::vector<int64_t> blocks = matrices.shape;
  if (blocks.size() < 2) throw Error("tensor {} has scales, but is not a matrix", matrices.name);
  blocks[0] = divide_up(blocks[0], block.columns);
  blocks[1] = divide_up(blocks[1], block.rows);
  if (scales.shape != blocks) {
    throw Error("tensor {} must hold a scale for each block of {} by {} weights", scales.name, block.rows,
                block.columns);
  }
  matrices.read_row = [read_weights = std::move(matrices.read_row), read_scales = std::move(scales.read_row), block,
                       rows = matrices.shape[1], across = blocks[0],
                       down = blocks[1]](int64_t row, std::span<float> values) {
    std::vector<float> factors(across);
    read_scales(row / rows * down + row % rows / block.rows, factors);
    read_weights(row, values);
    for (const float factor : factors) {
      const std::span<float> run = values.first(std::min<size_t>(block.columns, values.size()));
      for (float& value : run) value *= factor;
      values = values.subspan(run.size());
    }
  };
  return matrices;
}

Source stacked(std::vector<Source> matrices) {
  Source stack{.name = matrices.front().name, .shape = matrices.front().shape};
  if (stack.shape.size() != 2) throw Error("tensor {} is not a matrix", stack.name);
  for (const Source& matrix : matrices) {
    if (matrix.shape != stack.shape) throw Error("tensor {} differs in shape from {}", matrix.name, stack.name);
  }
  stack.shape.push_back(std::ssize(matrices));
  stack.read_row = [rows = stack.shape[1], all = std::make_shared<std::vector<Source>>(std::move(matrices))](
                       int64_t row, std::span<float> values) { (*all)[row / rows].read_row(row % rows, values); };
  return stack;
}

Source half_of_each(Source stack, int half) {
  if (stack.shape.size() != 3 || stack.shape[1] % 2 != 0) {
    throw Error("tensor {} is not a stack of matrices with two halves", stack.name);
  }
  const int64_t rows = stack.shape[1] /= 2;
  stack.read_row = [read_row = std::move(stack.read_row), rows, half](int64_t row, std::span<float> values) {
    read_row((row / rows * 2 + half) * rows + row % rows, values);
  };
  return stack;
}

}  // namespace brasa
