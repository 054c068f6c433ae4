#include "sampling/sampler.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <ranges>

#include "base/error.h"
#include "sampling/candidates.h"
#include "sampling/picker.h"
#include "sampling/repetition.h"
#include "sampling/stages.h"

namespace brasa {
namespace {

using enum SamplingStage;

SamplingSettings within_ranges(SamplingSettings settings) {
  for (const NumericSetting& setting : numeric_settings()) setting.set(settings, setting.get(settings));
  return settings;
}

uint32_t choose_seed(int64_t seed) {
  const auto low_bits = static_cast<uint32_t>(seed);
  return low_bits == UINT32_MAX ? std::random_device()() : low_bits;
}

bool has_dynamic_temperature(const SamplingSettings& settings) {
  return settings.dynatemp_range > 0 && settings.mirostat == 0;
}

bool is_on(SamplingStage stage, const SamplingSettings& settings) {
  switch (stage) {
    case kPenalties:
      return settings.uses_penalties();
    case kDry:
      return settings.uses_dry();
    case kTopNSigma:
      return settings.top_n_sigma > 0;
    case kTopK:
      return settings.top_k > 0;
    case kTypical:
      return settings.typical_p < 1;
    case kTopP:
      return settings.top_p < 1;
    case kMinP:
      return settings.min_p > 0;
    case kXtc:
      return settings.xtc_probability > 0 && settings.xtc_threshold <= 0.5F;
    case kTemperature:
      return settings.temperature != 1 || has_dynamic_temperature(settings);
    case kAdaptiveP:
      break;
  }
  return false;
}

bool keeps_likeliest(SamplingStage stage) {
  return stage == kTopNSigma || stage == kTopK || stage == kTopP || stage == kMinP;
}

// The stages that can change the outcome, in order.
std::vector<SamplingStage> plan_stages(const SamplingSettings& settings) {
  if (settings.mirostat != 0) return {kTemperature};
  const bool is_greedy = settings.temperature == 0 && !has_dynamic_temperature(settings);
  std::vector<SamplingStage> stages;
  for (const SamplingStage stage : settings.stages) {
    if (!is_on(stage, settings)) continue;
    while (stage == kTemperature && is_greedy && !stages.empty() && keeps_likeliest(stages.back())) stages.pop_back();
    stages.push_back(stage);
  }
  return stages;
}

// Turns logits into log-probabilities.
class LogSoftmax {
 public:
  explicit LogSoftmax(const auto& logits) : largest_(std::ranges::max(logits)) {
    double sum = 0;
    for (const float logit : logits) sum += std::exp(logit - largest_);
    log_sum_ = static_cast<float>(std::log(sum));
  }

  float operator()(float logit) const {
    return std::max(logit - largest_ - log_sum_, std::numeric_limits<float>::lowest());
  }

 private:
  float largest_;
  float log_sum_;
};

// Reports on a pick, whose logit among these candidates is given.
Sample describe(Token token, float logit, Candidates& candidates, const LogSoftmax& log_softmax, size_t top_count) {
  Sample sample{.token = token, .logprob = log_softmax(logit)};
  if (top_count == 0) return sample;
  candidates.keep_likeliest(top_count);
  for (const Candidate& candidate : candidates.list()) {
    if (candidate.logit == kImpossible) break;
    sample.top_logprobs.push_back({.token = candidate.token, .logprob = log_softmax(candidate.logit)});
  }
  return sample;
}

}  // namespace

class Sampler::Chain {
 public:
  Chain(const SamplingSettings& settings, int vocabulary_size, std::span<const Token> prompt,
        std::unique_ptr<Constraint> constraint)
      : settings_(within_ranges(settings)),
        stages_(plan_stages(settings_)),
        seed_(choose_seed(settings.seed)),
        xtc_random_(seed_),
        picker_(settings_, seed_),
        repetition_(settings_, prompt),
        candidates_(vocabulary_size),
        raw_candidates_(vocabulary_size),
        constraint_(std::move(constraint)),
        allowed_(constraint_ ? vocabulary_size : 0) {
    const auto check = [&](std::string_view field, Token token) {
      if (token < 0 || token >= vocabulary_size) {
        throw Error("{}: token {} is outside the vocabulary of {} tokens", field, token, vocabulary_size);
      }
    };
    for (const Token token : prompt) check("prompt", token);
    for (const auto& [token, bias] : settings.logit_bias) {
      check("logit_bias", token);
      if (bias == LogitBias::kBan) {
        candidates_.ban(token);
      } else if (std::isfinite(bias)) {
        biases_[token] += bias;
      } else {
        throw Error("logit_bias: token {} has the bias {}", token, bias);
      }
    }
  }

  Sample sample(std::span<const float> logits) {
    candidates_.reset(logits);
    Candidate pick = run_stages();
    if (constraint_) {
      if (!constraint_->allows(pick.token)) {
        constraint_->fill_mask(allowed_);
        candidates_.reset(logits, allowed_);
        pick = run_stages();
      }
      constraint_->accept(pick.token);
    }
    picker_.commit();
    repetition_.record(pick.token);

    if (!settings_.logprobs && settings_.n_probs == 0) return {.token = pick.token};
    if (settings_.post_sampling_probs) {
      const LogSoftmax log_softmax(std::views::transform(candidates_.list(), &Candidate::logit));
      return describe(pick.token, pick.logit, candidates_, log_softmax, settings_.n_probs);
    }
    raw_candidates_.reset(logits);
    return describe(pick.token, logits[pick.token], raw_candidates_, LogSoftmax(logits), settings_.n_probs);
  }

  bool may_be_slow() const { return constraint_ && constraint_->may_be_slow(); }

 private:
  Candidate run_stages() {
    candidates_.adjust(biases_, std::plus());
    for (const SamplingStage stage : stages_) apply(stage);
    return picker_.pick(candidates_);
  }

  void apply(SamplingStage stage) {
    const SamplingSettings& s = settings_;
    switch (stage) {
      case kPenalties:
        return repetition_.apply_penalties(candidates_);
      case kDry:
        return repetition_.apply_dry(candidates_);
      case kTopNSigma:
        return apply_top_n_sigma(candidates_, s.top_n_sigma);
      case kTopK:
        return candidates_.keep_likeliest(s.top_k);
      case kTypical:
        return apply_typical(candidates_, s.typical_p, s.min_keep);
      case kTopP:
        return apply_top_p(candidates_, s.top_p, s.min_keep);
      case kMinP:
        return apply_min_p(candidates_, s.min_p, s.min_keep);
      case kXtc:
        return apply_xtc(candidates_, s.xtc_probability, s.xtc_threshold, s.min_keep, xtc_random_);
      case kTemperature:
        if (!has_dynamic_temperature(s)) return apply_temperature(candidates_, s.temperature);
        return apply_dynamic_temperature(candidates_, s.temperature, s.dynatemp_range, s.dynatemp_exponent);
      case kAdaptiveP:
        return;  // the picker's job
    }
  }

  SamplingSettings settings_;
  std::vector<SamplingStage> stages_;
  TokenMap<float> biases_;
  uint32_t seed_;
  std::mt19937 xtc_random_;
  Picker picker_;
  Repetition repetition_;
  Candidates candidates_;
  Candidates raw_candidates_;  // without bans, for reporting
  std::unique_ptr<Constraint> constraint_;
  TokenMask allowed_;
};

Sampler::Sampler(const SamplingSettings& settings, int vocabulary_size, std::span<const Token> prompt,
                 std::unique_ptr<Constraint> constraint)
    : chain_(std::make_unique<Chain>(settings, vocabulary_size, prompt, std::move(constraint))) {}
Sampler::Sampler(Sampler&&) noexcept = default;
Sampler& Sampler::operator=(Sampler&&) noexcept = default;
Sampler::~Sampler() = default;

Sample Sampler::sample(std::span<const float> logits) { return chain_->sample(logits); }
bool Sampler::may_be_slow() const { return chain_->may_be_slow(); }

}  // namespace brasa
