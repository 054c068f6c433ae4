#pragma once

#include <vector>

#include "ops/program.h"

namespace brasa::ops {

// All that an operation touches. An activation that it updates is both read and written.
struct Operands {
  std::vector<Activation> read;
  std::vector<Activation> written;
  std::vector<Weight> weights;  // without Program::scales
};

Operands operands_of(const Op& op);

}  // namespace brasa::ops
