#include "models/conversion/edit.h"

#include <algorithm>
#include <vector>

namespace brasa {

int64_t Transposition::source(int64_t index) const {
  if (index < first || rows == 1 || columns == 1) return index;
  const int64_t new_cell = (index - first) / cell % (rows * columns);
  const int64_t old_cell = new_cell % rows * columns + new_cell / rows;
  return index + (old_cell - new_cell) * cell;
}

void read_edited_rows(const Source& source, const Edit& edit, int64_t first_row, std::span<float> values) {
  const bool is_vector = source.shape.size() == 1;
  const Transposition row_order = is_vector ? Transposition{} : edit.outputs;
  const Transposition column_order = is_vector ? edit.outputs : edit.inputs;
  const int64_t columns = source.shape.front();

  std::vector<float> stored(columns);
  for (int64_t row = 0; row * columns < values.size(); ++row) {
    source.read_row(row_order.source(first_row + row), stored);
    for (int64_t column = 0; column < columns; ++column) {
      values[row * columns + column] = stored[column_order.source(column)];
    }
  }
  if (edit.map) std::ranges::transform(values, values.begin(), edit.map);
}

}  // namespace brasa
