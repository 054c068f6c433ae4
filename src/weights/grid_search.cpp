#include "weights/grid_search.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "weights/vector_clones.h"

// Rounding error is a jagged function of the grid, with a local minimum every fraction of a step, so iterating from
// one start finds little. Each search instead tries a fixed spread of grids around the one that just spans the values,
// all at once, with a vector lane for each. The plain squared error decides: making the errors of large weights count
// for more raises a model's KL divergence.

namespace brasa {
namespace {

constexpr int kMaxGroupWeights = 32;
constexpr int kMaxGroups = 16;
constexpr int kTrials = 32;
using PerTrial = std::array<float, kTrials>;
using PerWeight = std::array<float, kMaxGroupWeights>;

// How far beyond the last code a group's extreme value may lie, in steps of the grid.
constexpr float kOvershoot = 0.75F;

// No format tells anything smaller from zero or reaches anything larger. Between them no sum below can overflow.
constexpr float kSmallestValue = 1e-12F;
constexpr float kLargestValue = 1e9F;

constexpr float kSmallestNormalHalf = 0x1p-14F;

float clamp(float value, float low, float high) { return std::min(std::max(value, low), high); }

// The nearest integer from low to high. Unlike std::nearbyint it vectorises on every instruction set.
float nearest(float value, float low, float high) {
  constexpr float kDropsFraction = 0x1.8p23F;
  return clamp(value, low, high) + kDropsFraction - kDropsFraction;
}

// Replaces each number with the nearest code.
template <size_t kCount>
[[gnu::always_inline]] inline void round_to_codes(const Coding& coding, std::array<float, kCount>& numbers) {
  if (coding.levels.empty()) {
    for (float& number : numbers) number = nearest(number, coding.lowest, coding.highest);
    return;
  }
  const auto exact = numbers;
  numbers.fill(coding.lowest);
  for (size_t above = 1; above < coding.levels.size(); ++above) {
    const float level = coding.levels[above];
    const float boundary = (coding.levels[above - 1] + level) / 2;
    for (size_t i = 0; i < kCount; ++i) numbers[i] = exact[i] > boundary ? level : numbers[i];
  }
}

// kOvershoot in codes, whose steps are longer where there are levels.
float overshoot(const Coding& coding) {
  return coding.levels.empty() ? kOvershoot
                               : kOvershoot * (coding.highest - coding.lowest) / (coding.levels.size() - 1);
}

float inverse(float value) { return value == 0 ? 0 : 1 / value; }

// The row and the column of a trial, where two things vary.
std::pair<int, int> place_in_rows_of(int columns, int trial) { return {trial / columns, trial % columns}; }

// A unit that reaches `value` a little before `limit` multiples, which leaves the largest group coarser grids to try.
// It is rounded up, since units are often subnormal and then have few digits.
Half unit_for(float value, int limit) {
  const float unit = value / (0.93F * limit);
  const Half rounded = to_half(unit);
  if (static_cast<float>(rounded) >= std::min(unit, kLargestHalf)) return rounded;
  return std::bit_cast<Half>(static_cast<uint16_t>(std::bit_cast<uint16_t>(rounded) + 1));
}

// Weights that share a grid.
struct Group {
  Coding coding;
  PerWeight values;
  float min;
  float max;

  float extreme() const { return -min > max ? min : max; }
};

Group make_group(const Coding& coding, const float* values) {
  Group group = {.coding = coding, .min = kLargestValue, .max = -kLargestValue};
  for (int i = 0; i < coding.group_weights; ++i) {
    const float value = std::abs(values[i]) < kSmallestValue ? 0 : clamp(values[i], -kLargestValue, kLargestValue);
    group.values[i] = value;
    group.min = std::min(group.min, value);
    group.max = std::max(group.max, value);
  }
  return group;
}

struct Trials {
  PerTrial scale;
  PerTrial offset = {};
};

// For each trial, sums over a group's values. An error is a value less what its code stands for.
struct Sums {
  PerTrial error;
  PerTrial code;
  PerTrial error_squared;
  PerTrial code_squared;
  PerTrial error_times_code;
};

BRASA_VECTOR_CLONES Sums try_grids(const Group& group, const Trials& trials) {
  PerTrial per_scale;
  for (int trial = 0; trial < kTrials; ++trial) per_scale[trial] = inverse(trials.scale[trial]);
  Sums sums = {};
  for (int i = 0; i < group.coding.group_weights; ++i) {
    PerTrial codes;
    for (int trial = 0; trial < kTrials; ++trial) {
      codes[trial] = (group.values[i] - trials.offset[trial]) * per_scale[trial];
    }
    round_to_codes(group.coding, codes);
    for (int trial = 0; trial < kTrials; ++trial) {
      const float code = codes[trial];
      const float error = group.values[i] - trials.offset[trial] - code * trials.scale[trial];
      sums.error[trial] += error;
      sums.code[trial] += code;
      sums.error_squared[trial] += error * error;
      sums.code_squared[trial] += code * code;
      sums.error_times_code[trial] += error * code;
    }
  }
  return sums;
}

BRASA_VECTOR_CLONES PerWeight codes_on(const Group& group, Grid grid) {
  const float per_scale = inverse(grid.scale);
  PerWeight codes;
  for (int i = 0; i < kMaxGroupWeights; ++i) codes[i] = (group.values[i] - grid.offset) * per_scale;
  round_to_codes(group.coding, codes);
  return codes;
}

int best_trial(const Sums& sums) { return std::ranges::min_element(sums.error_squared) - sums.error_squared.begin(); }

// Rounds a block's groups to their grids. The grids of least error also shrink the weights a little, by 0.7% at 4 bits,
// and unlike noise that adds up over a row and from layer to layer. So the encoder measures it, to be undone.
class Encoder {
 public:
  explicit Encoder(int8_t* codes) : codes_(codes) {}

  void encode(const Group& group, Grid grid) {
    const PerWeight codes = codes_on(group, grid);
    for (int i = 0; i < group.coding.group_weights; ++i) {
      const float value = group.values[i];
      const float code = codes[i];
      *codes_++ = static_cast<int8_t>(code);
      value_squared_ += value * value;
      value_times_decoded_ += value * (grid.scale * code + grid.offset);
    }
  }

  // Stretches the block's grids, unless its scale is subnormal and has too few digits for so small a change.
  template <class... Offset>
  void undo_shrinking(Half& scale, Offset&... offset) const {
    if (std::abs(static_cast<float>(scale)) < kSmallestNormalHalf || value_times_decoded_ <= 0) return;
    const float stretch = value_squared_ / value_times_decoded_;
    for (Half* number : {&scale, &offset...}) *number = to_half(static_cast<float>(*number) * stretch);
  }

 private:
  int8_t* codes_;
  float value_squared_ = 0;
  float value_times_decoded_ = 0;
};

}  // namespace

void fit_scale(const Coding& coding, const float* values, Half& scale, int8_t* codes) {
  const Group group = make_group(coding, values);
  // The extreme value goes anywhere from just beyond an end of the codes to an eighth of the way from there to zero.
  // Where the two ends mirror each other, one of them is enough.
  const float beyond = overshoot(coding);
  const int trials_per_end = coding.lowest == -coding.highest ? kTrials : kTrials / 2;
  const float spacing = (beyond + coding.highest / 8.0F) / trials_per_end;
  Trials trials;
  for (int trial = 0; trial < kTrials; ++trial) {
    const float code = trial < trials_per_end ? coding.lowest - beyond + trial * spacing
                                              : coding.highest + beyond - (trial - trials_per_end) * spacing;
    trials.scale[trial] = group.extreme() / code;
  }
  // Each trial is judged after a least-squares correction of its scale.
  Sums sums = try_grids(group, trials);
  for (int trial = 0; trial < kTrials; ++trial) {
    const float correction = sums.error_times_code[trial] * inverse(sums.code_squared[trial]);
    trials.scale[trial] += correction;
    sums.error_squared[trial] -= correction * sums.error_times_code[trial];
  }
  scale = to_half(trials.scale[best_trial(sums)]);
  Encoder encoder(codes);
  encoder.encode(group, {.scale = static_cast<float>(scale)});
  encoder.undo_shrinking(scale);
}

int fit_power_of_two(const Coding& coding, const float* values, int8_t* codes) {
  const Group group = make_group(coding, values);
  // The finest grid that reaches the extreme value, or the one before it, which clips.
  const int reaching = std::ilogb(std::max(std::abs(group.extreme()), kSmallestValue) / coding.highest) + 1;
  float least_error = INFINITY;
  int best = 0;
  for (const int exponent : {reaching, reaching - 1}) {
    const float scale = std::ldexp(1.0F, exponent);
    const PerWeight rounded = codes_on(group, {.scale = scale});
    float error = 0;
    for (int i = 0; i < coding.weights; ++i) {
      const float difference = group.values[i] - scale * rounded[i];
      error += difference * difference;
    }
    if (error < least_error) {
      least_error = error;
      best = exponent;
      for (int i = 0; i < coding.weights; ++i) codes[i] = static_cast<int8_t>(rounded[i]);
    }
  }
  return best;
}

void fit_scale_and_offset(const Coding& coding, const float* values, Half& scale, Half& offset, int8_t* codes) {
  const Group group = make_group(coding, values);
  // The smallest value takes 4 places and the largest 8, from one spacing beyond their end of the codes inward.
  constexpr float kSpacing = 0.4F;
  Trials trials;
  for (int trial = 0; trial < kTrials; ++trial) {
    const auto [max_place, min_place] = place_in_rows_of(4, trial);
    const float min_code = coding.lowest + (min_place - 1) * kSpacing;
    const float max_code = coding.highest - (max_place - 1) * kSpacing;
    trials.scale[trial] = (group.max - group.min) / (max_code - min_code);
    trials.offset[trial] = group.min - min_code * trials.scale[trial];
  }
  // Each trial is judged after a regression of its errors on its codes has corrected it.
  Sums sums = try_grids(group, trials);
  for (int trial = 0; trial < kTrials; ++trial) {
    const float mean_code = sums.code[trial] / coding.weights;
    const float mean_error = sums.error[trial] / coding.weights;
    const float covariance = sums.error_times_code[trial] - mean_code * sums.error[trial];
    const float slope = covariance * inverse(sums.code_squared[trial] - mean_code * sums.code[trial]);
    trials.scale[trial] += slope;
    trials.offset[trial] += mean_error - slope * mean_code;
    sums.error_squared[trial] -= slope * covariance + mean_error * sums.error[trial];
  }
  const int best = best_trial(sums);
  scale = to_half(trials.scale[best]);
  offset = to_half(trials.offset[best]);
  Encoder encoder(codes);
  encoder.encode(group, {.scale = static_cast<float>(scale), .offset = static_cast<float>(offset)});
  encoder.undo_shrinking(scale, offset);
}

// Where the groups' scales are small integers, the trials are those integers, so none loses by being rounded later.

void fit_group_scales(const Coding& coding, const float* values, int limit, Half& scale, int8_t* group_scales,
                      int8_t* codes) {
  Group groups[kMaxGroups];
  float largest = 0;
  for (int g = 0; g < coding.groups(); ++g) {
    groups[g] = make_group(coding, values + g * coding.group_weights);
    largest = std::max(largest, std::abs(groups[g].extreme()));
  }
  scale = unit_for(largest / -coding.lowest, limit);
  const auto unit = static_cast<float>(scale);

  Encoder encoder(codes);
  for (int g = 0; g < coding.groups(); ++g) {
    const Group& group = groups[g];
    // Consecutive integers with either sign, from one that just clips the extreme value.
    const float first = std::abs(group.extreme()) * inverse(unit) / (overshoot(coding) - coding.lowest);
    PerTrial multiples;
    Trials trials;
    for (int trial = 0; trial < kTrials; ++trial) {
      const auto [step, negative] = place_in_rows_of(2, trial);
      multiples[trial] = nearest(first + step, 0, limit) * (negative == 1 ? -1 : 1);
      trials.scale[trial] = unit * multiples[trial];
    }
    const int best = best_trial(try_grids(group, trials));
    group_scales[g] = static_cast<int8_t>(multiples[best]);
    encoder.encode(group, {.scale = trials.scale[best]});
  }
  encoder.undo_shrinking(scale);
}

void fit_group_scales_and_mins(const Coding& coding, const float* values, int limit, Half& scale, Half& min,
                               uint8_t* group_scales, uint8_t* group_mins, int8_t* codes) {
  Group groups[kMaxGroups];
  float widest = 0;
  float deepest = 0;
  for (int g = 0; g < coding.groups(); ++g) {
    groups[g] = make_group(coding, values + g * coding.group_weights);
    groups[g].min = std::min(groups[g].min, 0.0F);  // no grid starts above zero
    widest = std::max(widest, groups[g].max - groups[g].min);
    deepest = std::max(deepest, -groups[g].min);
  }
  scale = unit_for(widest / coding.highest, limit);
  min = unit_for(deepest, limit);
  const auto scale_unit = static_cast<float>(scale);
  const auto min_unit = static_cast<float>(min);

  Encoder encoder(codes);
  for (int g = 0; g < coding.groups(); ++g) {
    const Group& group = groups[g];
    // Eight scales around the one that spans the values, each with eight mins around the one that centres them.
    const float spanning = (group.max - group.min) / coding.highest * inverse(scale_unit);
    const float middle = (group.max + group.min) / 2;
    float least_error = INFINITY;
    Grid grid;
    for (const float first : {spanning - 3, spanning + 1}) {
      PerTrial scales;
      PerTrial mins;
      Trials trials;
      for (int trial = 0; trial < kTrials; ++trial) {
        const auto [scale_step, min_step] = place_in_rows_of(8, trial);
        scales[trial] = nearest(first + scale_step, 0, limit);
        trials.scale[trial] = scale_unit * scales[trial];
        const float centring = (trials.scale[trial] * coding.highest / 2 - middle) * inverse(min_unit);
        mins[trial] = nearest(centring - 3.5F + min_step, 0, limit);
        trials.offset[trial] = -min_unit * mins[trial];
      }
      const Sums sums = try_grids(group, trials);
      if (const int best = best_trial(sums); sums.error_squared[best] < least_error) {
        least_error = sums.error_squared[best];
        group_scales[g] = static_cast<uint8_t>(scales[best]);
        group_mins[g] = static_cast<uint8_t>(mins[best]);
        grid = {.scale = trials.scale[best], .offset = trials.offset[best]};
      }
    }
    encoder.encode(group, grid);
  }
  encoder.undo_shrinking(scale, min);
}

}  // namespace brasa
