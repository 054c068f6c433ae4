#include "backends/cpu/matrix.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace brasa::cpu {

Matrix::Matrix(Workspace& workspace, ops::Weight weight)
    : Matrix(workspace, {.weight = weight, .rows = static_cast<int>(workspace.program()[weight].rows())}, 0) {}

Matrix::Matrix(Workspace& workspace, const ops::Experts::Matrices& matrices, int expert) : rows_(matrices.rows) {
  const Tensor& tensor = workspace.program()[matrices.weight];
  const size_t stored_row = tensor.row_bytes();
  stored_ = tensor.data.subspan((matrices.first_row + static_cast<size_t>(expert) * matrices.stride) * stored_row,
                                rows_ * stored_row);
  kernel_ = &workspace.kernels().product(tensor.type);
  if (const float* scales = workspace.floats(workspace.program().scale_of(matrices.weight))) scale_ = scales[expert];
  columns_ = round_up(static_cast<int>(tensor.columns()), kernel_->block_columns);
  row_bytes_ = format_of(tensor.type).bytes(columns_);

  first_copied_strip_ = columns_ == tensor.columns() ? rows_ / kStripRows : 0;
  copy_.resize((strips() - first_copied_strip_) * row_bytes_ * kStripRows);
  const int first_row = first_copied_strip_ * kStripRows;
  for (int row = first_row; row < rows_; ++row) {
    std::copy_n(&stored_[row * stored_row], stored_row, &copy_[(row - first_row) * row_bytes_]);
  }
}

int Matrix::strips() const { return divide_up(rows_, kStripRows); }

int Matrix::rows_in(int strip) const { return std::min(kStripRows, rows_ - strip * kStripRows); }

const std::byte* Matrix::data_of(int strip) const {
  const size_t strip_bytes = row_bytes_ * kStripRows;
  return strip < first_copied_strip_ ? &stored_[strip * strip_bytes]
                                     : &copy_[(strip - first_copied_strip_) * strip_bytes];
}

void Matrix::multiply(int strip, const std::byte* chunks, int tokens, float* sums) const {
  kernel_->multiply({.data = data_of(strip), .row_bytes = row_bytes_, .columns = columns_}, chunks, tokens, sums);
  if (scale_ == 1) return;
  std::transform(sums, sums + tokens * kStripRows, sums, [scale = scale_](float sum) { return sum * scale; });
}

void EncodedRows::require(const Matrix& matrix, int width, int rows, Encodings& encodings) {
  const Encoding* encoding = matrix.encoding();
  Store& store = stores_[encoding];
  store.row_bytes =
      std::max<size_t>(store.row_bytes, divide_up(width, encoding->chunk_columns) * encoding->chunk_bytes);
  store.rows = std::max<size_t>(store.rows, rows);
  if (std::ranges::count(encodings, encoding) == 0) encodings.push_back(encoding);
}

void EncodedRows::reserve(Workspace& workspace) {
  for (auto& [encoding, store] : stores_) store.chunks = workspace.scratch<std::byte>(store.rows * store.row_bytes);
}

std::byte* EncodedRows::chunks(const Encoding* encoding, int first_row) const {
  const Store& store = stores_.find(encoding)->second;
  return store.chunks + first_row * store.row_bytes;
}

void EncodedRows::encode(const Encodings& encodings, std::span<const float> values, Range range, int index) const {
  for (const Encoding* encoding : encodings) {
    const size_t chunk_bytes = encoding->chunk_bytes;
    encoding->encode(values, chunks(encoding, range.first) + index * chunk_bytes, range.count * chunk_bytes);
  }
}

void EncodedRows::gather(const Encodings& encodings, int width, const EncodedRows& source, int source_rows,
                         std::span<const int> rows, int first_row) const {
  for (const Encoding* encoding : encodings) {
    const size_t chunk_bytes = encoding->chunk_bytes;
    const std::byte* from = source.chunks(encoding);
    std::byte* to = chunks(encoding, first_row);
    for (int column = 0; column < width; column += encoding->chunk_columns, from += source_rows * chunk_bytes) {
      for (const int row : rows) to = std::copy_n(from + row * chunk_bytes, chunk_bytes, to);
    }
  }
}

}  // namespace brasa::cpu
