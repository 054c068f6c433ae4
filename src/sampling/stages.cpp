#include "sampling/stages.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace brasa {
namespace {

// In nats. Sorts the candidates and sets their probabilities.
float sorted_entropy(Candidates& candidates) {
  candidates.sort();
  candidates.softmax();
  float entropy = 0;
  for (const Candidate& candidate : candidates.list()) {
    if (candidate.probability > 0) entropy -= candidate.probability * std::log(candidate.probability);
  }
  return entropy;
}

}  // namespace

void apply_top_n_sigma(Candidates& candidates, float deviations) {
  const float largest = candidates.largest_logit();
  double count = 0;
  double sum = 0;
  double squares = 0;
  for (const Candidate& candidate : candidates.list()) {
    if (candidate.logit == kImpossible) continue;
    const double distance = static_cast<double>(largest) - candidate.logit;
    count += 1;
    sum += distance;
    squares += distance * distance;
  }
  const double mean = sum / count;
  const double lowest = largest - deviations * std::sqrt(squares / count - mean * mean);
  for (Candidate& candidate : candidates.list()) {
    if (candidate.logit < lowest) candidate.logit = kImpossible;
  }
}

void apply_typical(Candidates& candidates, float mass, size_t min_keep) {
  const float entropy = sorted_entropy(candidates);
  std::vector<Candidate>& list = candidates.reorder();
  std::ranges::stable_sort(list, {}, [&](const Candidate& c) { return std::abs(-std::log(c.probability) - entropy); });
  size_t count = 0;
  for (float sum = 0; count < list.size() && (sum <= mass || count < min_keep); ++count) sum += list[count].probability;
  list.resize(count);
}

void apply_top_p(Candidates& candidates, float mass, size_t min_keep) {
  candidates.softmax();
  size_t count = 0;
  for (float sum = 0; count < candidates.size() && (sum < mass || count < std::max<size_t>(min_keep, 1)); ++count) {
    candidates.sort(count + 1);
    sum += candidates.list()[count].probability;
  }
  candidates.keep(0, count);
}

void apply_min_p(Candidates& candidates, float share, size_t min_keep) {
  const float lowest = candidates.largest_logit() + std::log(share);
  const auto is_kept = [&](const Candidate& candidate) { return candidate.logit >= lowest; };
  if (std::ranges::count_if(candidates.list(), is_kept) < min_keep) {
    candidates.keep_likeliest(min_keep);
  } else {
    std::erase_if(candidates.reorder(), std::not_fn(is_kept));
  }
}

void apply_xtc(Candidates& candidates, float chance, float threshold, size_t min_keep, std::mt19937& random) {
  if (candidates.size() < 2 || static_cast<float>(random()) * 0x1p-32F > chance) return;
  candidates.sort();
  candidates.softmax();
  const auto is_top_choice = [&](const Candidate& c) { return c.probability >= threshold && c.probability > 0; };
  const size_t top_choices = std::ranges::count_if(candidates.list(), is_top_choice);
  if (top_choices > 1 && candidates.size() - (top_choices - 1) >= min_keep) {
    candidates.keep(top_choices - 1, candidates.size());
  }
}

void apply_temperature(Candidates& candidates, float temperature) {
  // A temperature so small that the division overflows is as good as 0.
  if (temperature <= 0 || !std::isfinite(candidates.largest_logit() / temperature)) {
    candidates.keep_likeliest(1);
    return;
  }
  for (Candidate& candidate : candidates.list()) candidate.logit /= temperature;
}

void apply_dynamic_temperature(Candidates& candidates, float temperature, float range, float exponent) {
  if (candidates.size() < 2) return;
  const float uncertainty = sorted_entropy(candidates) / std::log(static_cast<float>(candidates.size()));
  const float lowest = std::max(0.0F, temperature - range);
  const float highest = temperature + range;
  const float dynamic = lowest + (highest - lowest) * std::pow(std::min(uncertainty, 1.0F), exponent);
  // Not quite 0, which would leave one candidate and so skip a random draw that llama.cpp makes.
  apply_temperature(candidates, std::max(dynamic, 1e-20F));
}

}  // namespace brasa
