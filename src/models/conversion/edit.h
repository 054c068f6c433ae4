#pragma once

#include <cstdint>
#include <span>

#include "models/conversion/source.h"

namespace brasa {

// A new order for a tensor's outputs or inputs. From index `first` on, they are read as a run of grids, each of `rows`
// by `columns` cells of `cell` indices, and every grid is transposed. The default changes nothing.
struct Transposition {
  int64_t first = 0;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t cell = 1;

  // The old index of what comes at `index`.
  int64_t source(int64_t index) const;
};

// How a checkpoint's tensor differs from GGUF's.
struct Edit {
  Transposition outputs;  // a matrix's rows, or a vector's elements
  Transposition inputs;   // a matrix's columns
  float (*map)(float value) = nullptr;
};

// Fills `values` with whole rows of the edited tensor, from `first_row` on. The grids must fill the tensor's shape.
void read_edited_rows(const Source& source, const Edit& edit, int64_t first_row, std::span<float> values);

}  // namespace brasa
