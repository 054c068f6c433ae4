#pragma once

#include <span>

#include "models/hyperparameters.h"
#include "ops/program.h"

namespace brasa {

// How many elements of each head turn.
int rope_dimensions(const Hyperparameters& hyperparameters, int head_size);

// The frequencies and magnitude that the keys under `rope` describe, with linear or YaRN scaling. `divisors` is empty,
// or holds a value for each pair by which to slow it further: Llama 3's scaling comes in that form.
ops::Rope read_rope(const Hyperparameters& hyperparameters, int head_size, ops::Rope::Pairing pairing,
                    std::span<const float> divisors);

// What YaRN multiplies cosine and sine by, for a context `factor` times as long as the trained one.
double yarn_magnitude(double factor);

}  // namespace brasa
