#include "sampling/picker.h"

#include <algorithm>
#include <cmath>

namespace brasa {
namespace {

// Mirostat 1 (Basu et al., 2021) fits Zipf's law to the likeliest tokens, and solves for the top-k that it predicts.
size_t count_by_zipf_law(Candidates& candidates, float max_surprise) {
  constexpr size_t kFitted = 100;
  candidates.sort(kFitted);
  const std::span<const Candidate> list = candidates.list();
  float products = 0;
  float squares = 0;
  for (size_t i = 1; i < std::min(kFitted, list.size()) && list[i].logit != kImpossible; ++i) {
    const float step = std::log(static_cast<float>(i + 1) / static_cast<float>(i));
    products += step * (list[i - 1].logit - list[i].logit);
    squares += step * step;
  }
  const float exponent = products / squares;
  const auto size = static_cast<float>(list.size());
  const float count =
      std::pow((exponent - 1) * std::exp2(max_surprise) / (1 - std::pow(size, 1 - exponent)), 1 / exponent);
  return count >= 1 ? static_cast<size_t>(std::min(count, size)) : 1;  // a NaN gives 1
}

// Mirostat 2 keeps the tokens that would not be too surprising.
size_t count_by_surprise(Candidates& candidates, float max_surprise) {
  candidates.softmax();
  const float lowest = std::exp2(-max_surprise);
  const auto is_kept = [&](const Candidate& candidate) { return candidate.probability >= lowest; };
  return std::max<size_t>(std::ranges::count_if(candidates.list(), is_kept), 1);
}

}  // namespace

Picker::Picker(const SamplingSettings& settings, uint32_t seed)
    : settings_(settings),
      random_(seed),
      history_{.max_surprise = 2 * settings.mirostat_tau, .mean_probability = settings.adaptive_target},
      pending_(history_) {}

Candidate Picker::pick(Candidates& candidates) {
  const bool is_adaptive =
      settings_.adaptive_target >= 0 && std::ranges::count(settings_.stages, SamplingStage::kAdaptiveP) > 0;
  const size_t index = settings_.mirostat != 0 ? draw_with_mirostat(candidates)
                       : is_adaptive           ? draw_with_adaptive_p(candidates)
                                               : draw(candidates);
  return candidates.list()[index];
}

// The arithmetic, and when the generator is used, are llama.cpp's under libstdc++: a seed gives the same tokens.
size_t Picker::draw(Candidates& candidates) {
  const std::span<const Candidate> list = candidates.list();
  if (list.size() == 1) return 0;
  const auto low = static_cast<double>(random_());
  const auto high = static_cast<double>(random_());
  const double uniform = (low + high * 0x1p32) * 0x1p-64;

  const float largest = candidates.largest_logit();
  double total = 0;
  for (const Candidate& candidate : list) total += std::exp(candidate.logit - largest);
  // The same sum again, so it reaches the target by the last possible candidate.
  double sum = 0;
  for (size_t index = 0;; ++index) {
    sum += std::exp(list[index].logit - largest);
    if (sum >= uniform * total && sum > 0) return index;
  }
}

size_t Picker::draw_with_mirostat(Candidates& candidates) {
  candidates.keep_likeliest(settings_.mirostat == 1 ? count_by_zipf_law(candidates, history_.max_surprise)
                                                    : count_by_surprise(candidates, history_.max_surprise));
  candidates.softmax();
  const size_t index = draw(candidates);
  const float surprise = -std::log2(candidates.list()[index].probability);
  pending_.max_surprise = history_.max_surprise - settings_.mirostat_eta * (surprise - settings_.mirostat_tau);
  return index;
}

// Favours the tokens whose probability is near the one that would bring the average back to the target.
size_t Picker::draw_with_adaptive_p(Candidates& candidates) {
  constexpr float kWidth = 0.3F;
  constexpr float kSharpness = 10;
  const float wanted = std::clamp(2 * settings_.adaptive_target - history_.mean_probability, 0.0F, 1.0F);
  candidates.softmax();
  for (Candidate& candidate : candidates.reorder()) {
    if (candidate.logit == kImpossible) continue;
    const float distance = std::abs(candidate.probability - wanted) / kWidth;
    candidate.logit = -kSharpness * distance * distance / (1 + distance);
  }
  const size_t index = draw(candidates);
  pending_.mean_probability =
      std::lerp(candidates.list()[index].probability, history_.mean_probability, settings_.adaptive_decay);
  return index;
}

}  // namespace brasa
