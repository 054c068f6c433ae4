#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "ops/program.h"

namespace brasa::ops {

struct ActivationLayout {
  std::vector<size_t> offsets;  // by activation
  size_t size = 0;
};

// Packs a program's activations into one buffer. Two share memory only if no operation runs while both hold a value
// that is still needed. Offsets and sizes are in the unit of `size_of`.
ActivationLayout lay_out_activations(const Program& program, const std::function<size_t(Activation)>& size_of);

}  // namespace brasa::ops
