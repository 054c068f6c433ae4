#pragma once

#include <cstddef>
#include <random>

#include "sampling/candidates.h"

// The stages that need no history. Each leaves the candidates in the order that llama.cpp's does, on which the token
// drawn for a seed depends.
namespace brasa {

// The others stay listed, as impossible.
void apply_top_n_sigma(Candidates& candidates, float deviations);
void apply_typical(Candidates& candidates, float mass, size_t min_keep);
void apply_top_p(Candidates& candidates, float mass, size_t min_keep);
void apply_min_p(Candidates& candidates, float share, size_t min_keep);
// With the given chance, removes all but the last of the tokens whose probability reaches the threshold.
void apply_xtc(Candidates& candidates, float chance, float threshold, size_t min_keep, std::mt19937& random);
// 0 keeps only the likeliest.
void apply_temperature(Candidates& candidates, float temperature);
// The more uncertain the model, the higher the temperature, within `range` of the given one.
void apply_dynamic_temperature(Candidates& candidates, float temperature, float range, float exponent);

}  // namespace brasa
