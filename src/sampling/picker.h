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
  // Learns from the latest pick. One that is refused teaches nothing.
  void commit() { history_ = pending_; }

 private:
  struct History {
    float max_surprise;      // Mirostat's mu, in bits
    float mean_probability;  // a moving average over the tokens that adaptive-p drew
  };

  size_t draw(Candidates& candidates);
  size_t draw_with_mirostat(Candidates& candidates);
  size_t draw_with_adaptive_p(Candidates& candidates);

  const SamplingSettings& settings_;
  std::mt19937 random_;
  History history_;
  History pending_;  // with the latest pick
};

}  // namespace brasa
