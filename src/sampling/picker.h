#pragma once

#include <cstdint>
#include <random>

#include "sampling/candidates.h"
#include "sampling/settings.h"

namespace brasa {

// The last step: draws one candidate by its probability. Mirostat and adaptive-p first reshape the candidates, to
// correct for how likely the tokens drawn so far have been.
class Picker {
 public:
  // The settings must outlive this.
  Picker(const SamplingSettings& settings, uint32_t seed);

  // Leaves the candidates as the draw saw them.
  Candidate pick(Candidates& candidates);

 private:
  size_t draw(Candidates& candidates);
  size_t draw_with_mirostat(Candidates& candidates);
  size_t draw_with_adaptive_p(Candidates& candidates);

  const SamplingSettings& settings_;
  std::mt19937 random_;
  float max_surprise_;      // Mirostat's mu, in bits
  float mean_probability_;  // a moving average over the tokens that adaptive-p drew
};

}  // namespace brasa
