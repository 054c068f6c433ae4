#pragma once

#include <map>
#include <vector>

#include "backends/cpu/workspace.h"

// The two operands of a product.
namespace brasa::cpu {

// A weight matrix, cut into strips. It is read where the file is mapped; only what does not fill a strip or a block is
// copied, to pad it with zeros.
class Matrix {
 public:
  Matrix(Workspace& workspace, ops::Weight weight);
  Matrix(Workspace& workspace, const ops::Experts::Matrices& matrices, int expert);

  const Encoding* encoding() const { return kernel_->encoding; }
  int strips() const;
  int rows_in(int strip) const;
  std::span<const std::byte> stored() const { return stored_; }

  // Writes sums[token][kStripRows], with the matrix's scale applied. `chunks` are in encoding().
  void multiply(int strip, const std::byte* chunks, int tokens, float* sums) const;

 private:
  const std::byte* data_of(int strip) const;

  std::span<const std::byte> stored_;
  const ProductKernel* kernel_;
  float scale_ = 1;
  int rows_;
  int columns_;  // padded
  int first_copied_strip_;
  size_t row_bytes_;
  std::vector<std::byte> copy_;
};

// Scratch for the inputs of products, in each encoding that some matrix reads. A run of consecutive rows is laid out
// [chunk][row], so runs that are multiplied apart can lie side by side.
class EncodedRows {
 public:
  using Encodings = std::vector<const Encoding*>;
  struct Range {
    int first = 0;
    int count = 0;
  };

  // Makes room for that many of the matrix's inputs, and adds its encoding to `encodings` unless it is there.
  void require(const Matrix& matrix, int width, int rows, Encodings& encodings);
  // Once, after the last require.
  void reserve(Workspace& workspace);

  // Sets row `index` of the range.
  void encode(const Encodings& encodings, std::span<const float> values, Range range, int index) const;
  // Sets the range from `first_row` on to the listed rows of `source`, whose one range has `source_rows`.
  void gather(const Encodings& encodings, int width, const EncodedRows& source, int source_rows,
              std::span<const int> rows, int first_row) const;

  std::byte* chunks(const Encoding* encoding, int first_row = 0) const;
  std::span<const std::byte> bytes(const Encoding* encoding, Range range) const {
    return {chunks(encoding, range.first), chunks(encoding, range.first + range.count)};
  }

 private:
  struct Store {
    size_t row_bytes = 0;
    size_t rows = 0;
    std::byte* chunks = nullptr;
  };

  std::map<const Encoding*, Store> stores_;
};

}  // namespace brasa::cpu
