#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "base/token.h"
#include "sampling/candidates.h"
#include "sampling/settings.h"

namespace brasa {

// The latest tokens, and the two stages that discourage repeating them.
class Repetition {
 public:
  // The settings must outlive this.
  Repetition(const SamplingSettings& settings, std::span<const Token> prompt);

  void record(Token token);

  // Lowers each recent token, by the repeat, frequency and presence penalties.
  void apply_penalties(Candidates& candidates) const;
  // "Don't repeat yourself": lowers each token that would lengthen a repeated sequence, the more the longer that is.
  void apply_dry(Candidates& candidates);

 private:
  void note_breakers();
  bool is_breaker(Token token) const;

  const SamplingSettings& settings_;
  size_t penalty_window_;  // 0 when the stage is off
  size_t dry_window_;
  std::vector<Token> history_;
  TokenMap<int> counts_;  // within the penalty window
  // Of the breaker that starts last, as indexes into the history.
  size_t breaker_begin_ = 0;
  size_t breaker_end_ = 0;
  // Scratch for apply_dry.
  std::vector<size_t> matches_;
  TokenMap<size_t> repeat_lengths_;
};

}  // namespace brasa
