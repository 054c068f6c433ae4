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

bool is_rope_scaling(std::string_view type);

// The context before scaling, which is the model's context_length if this key is absent.
inline constexpr std::string_view kOriginalContextKey = "rope.scaling.original_context_length";
int original_context(const Hyperparameters& hyperparameters);

// The longest sequence that the model serves: its context_length, or more if it scales a stated original context
// beyond that. Publishers tell users to add YaRN to a config and leave its length as it is.
int scaled_context(const Hyperparameters& hyperparameters);

// What YaRN multiplies cosine and sine by, for a context `factor` times as long as the trained one.
double yarn_magnitude(double factor);

}  // namespace brasa
