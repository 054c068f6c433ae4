#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/token.h"

namespace brasa {

enum class SamplingStage {
  kPenalties,
  kDry,
  kTopNSigma,
  kTopK,
  kTypical,
  kTopP,
  kMinP,
  kXtc,
  kTemperature,
  kAdaptiveP,  // wherever it is listed, it replaces the final draw
};

// From names such as "top_k". These three throw an Error that names an unknown stage.
std::vector<SamplingStage> stages_from_names(std::span<const std::string> names);
// From names with separators, as in `--samplers "top_k;temperature"` and GGUF's `general.sampling.sequence`.
std::vector<SamplingStage> stages_from_list(std::string_view list);
// From one letter a stage, as in `--sampler-seq kt` and a request whose `samplers` is a string.
std::vector<SamplingStage> stages_from_letters(std::string_view letters);
std::string_view stage_name(SamplingStage stage);

struct LogitBias {
  static constexpr float kBan = -std::numeric_limits<float>::infinity();

  Token token = 0;
  float bias = 0;  // added to the logit; biases of one token add up
};

// One way in which tokens can spell a sequence breaker: any of the heads, then the whole tail.
struct DryBreaker {
  std::vector<Token> heads;  // ascending
  std::vector<Token> tail;
};

// The defaults are llama-server's. numeric_settings() says what each number means and which values it takes.
struct SamplingSettings {
  std::vector<LogitBias> logit_bias;
  std::vector<SamplingStage> stages = stages_from_letters("edskypmxt");

  int repeat_last_n = 64;
  float repeat_penalty = 1;
  float frequency_penalty = 0;
  float presence_penalty = 0;

  float dry_multiplier = 0;
  float dry_base = 1.75F;
  int dry_allowed_length = 2;
  int dry_penalty_last_n = 64;
  std::vector<std::string> dry_sequence_breakers = {"\n", ":", "\"", "*"};
  // The same as tokens, which is what the sampler reads. resolve_dry_breakers (dry.h) fills it.
  std::vector<DryBreaker> dry_breaker_tokens;

  float top_n_sigma = -1;
  int top_k = 40;
  float typical_p = 1;
  float top_p = 0.95F;
  float min_p = 0.05F;
  float xtc_probability = 0;
  float xtc_threshold = 0.1F;
  int min_keep = 0;

  float temperature = 0.8F;
  float dynatemp_range = 0;
  float dynatemp_exponent = 1;

  int mirostat = 0;  // 1 and 2 replace the stages
  float mirostat_tau = 5;
  float mirostat_eta = 0.1F;

  float adaptive_target = -1;
  float adaptive_decay = 0.9F;

  int64_t seed = -1;

  int n_probs = 0;                   // how many of the likeliest tokens each Sample lists
  bool logprobs = false;             // gives the sampled token's log-probability even when n_probs is 0
  bool post_sampling_probs = false;  // probabilities are those of the final draw, not of the raw logits

  bool uses_penalties() const {
    return repeat_last_n > 0 && (repeat_penalty != 1 || frequency_penalty != 0 || presence_penalty != 0);
  }
  bool uses_dry() const { return dry_penalty_last_n > 0 && dry_multiplier != 0; }
};

// One number of SamplingSettings, under each of its names.
struct NumericSetting {
  std::string_view field;     // in a request: "top_k"
  std::string_view flag;      // the names on a command line: "--top-k", "-s,--seed"; empty if there is none
  std::string_view gguf_key;  // "general.sampling.top_k"; empty if there is none
  std::variant<int SamplingSettings::*, int64_t SamplingSettings::*, float SamplingSettings::*> member;
  double lowest = 0;
  double highest = 0;
  bool clamps = false;  // a value out of range is moved into it, not refused
  std::string_view help;

  bool is_integer() const { return !std::holds_alternative<float SamplingSettings::*>(member); }
  double get(const SamplingSettings& settings) const;
  // Throws an Error that names the field.
  void set(SamplingSettings& settings, double value) const;
};

std::span<const NumericSetting> numeric_settings();

}  // namespace brasa
