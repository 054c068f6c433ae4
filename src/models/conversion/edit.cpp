#include "models/conversion/edit.h"

#include <algorithm>
#include <cstring>
#include <vector>

namespace brasa {

int64_t Transposition::source(int64_t index) const {
  if (index < first || rows == 1 || columns == 1) return index;
  const int64_t new_cell = (index - first) / cell % (rows * columns);
  const int64_t old_cell = new_cell % rows * columns + new_cell / rows;
  return index + (old_cell - new_cell) * cell;
}

void read_edited_rows(const Tensor& tensor, const Edit& edit, int64_t first_row, std::span<float> values) {
  const bool is_vector = tensor.shape.size() == 1;
  const Transposition row_order = is_vector ? Transposition{} : edit.outputs;
  const Transposition column_order = is_vector ? edit.outputs : edit.inputs;
  const int64_t columns = tensor.columns();
  const size_t row_bytes = tensor.row_bytes();

  std::vector<std::byte> aligned(row_bytes);
  std::vector<float> stored(columns);
  for (int64_t row = 0; row * columns < values.size(); ++row) {
    std::memcpy(aligned.data(), &tensor.data[row_order.source(first_row + row) * row_bytes], row_bytes);
    format_of(tensor.type).dequantize(aligned.data(), stored);
    for (int64_t column = 0; column < columns; ++column) {
      values[row * columns + column] = stored[column_order.source(column)];
    }
  }
  if (edit.map) std::ranges::transform(values, values.begin(), edit.map);
}

}  // namespace brasa
