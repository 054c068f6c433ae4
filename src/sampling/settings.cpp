#include "sampling/settings.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "base/error.h"

namespace brasa {
namespace {

// NOLINTBEGIN(modernize-use-designated-initializers): tables read better in columns
struct StageNames {
  SamplingStage stage;
  char letter;
  std::string_view name;
  std::string_view alias;
};

constexpr StageNames kStages[] = {
    {SamplingStage::kPenalties, 'e', "penalties"},
    {SamplingStage::kDry, 'd', "dry"},
    {SamplingStage::kTopNSigma, 's', "top_n_sigma"},
    {SamplingStage::kTopK, 'k', "top_k"},
    {SamplingStage::kTypical, 'y', "typ_p", "typ"},
    {SamplingStage::kTopP, 'p', "top_p", "nucleus"},
    {SamplingStage::kMinP, 'm', "min_p"},
    {SamplingStage::kXtc, 'x', "xtc"},
    {SamplingStage::kTemperature, 't', "temperature", "temp"},
    {SamplingStage::kAdaptiveP, 'a', "adaptive_p"},
};

constexpr size_t kMaxStages = 32;

// Makes "Top-K", "top_k" and " topk" equal.
std::string letters_of(std::string_view name) {
  std::string letters;
  for (const unsigned char character : name) {
    if (character == '_' || character == '-' || std::isspace(character)) continue;
    letters += static_cast<char>(std::tolower(character));
  }
  return letters;
}

void append_stage(std::vector<SamplingStage>& stages, const StageNames* found, std::string_view given) {
  if (found == std::end(kStages)) throw Error("samplers: '{:.32}' is not a known stage", given);
  if (stages.size() == kMaxStages) throw Error("samplers: more than {} stages", kMaxStages);
  stages.push_back(found->stage);
}

void append_named_stage(std::vector<SamplingStage>& stages, std::string_view name) {
  const std::string letters = letters_of(name);
  if (letters.empty()) return;
  const auto matches = [&](const StageNames& row) { return letters == letters_of(row.name) || letters == row.alias; };
  append_stage(stages, std::ranges::find_if(kStages, matches), name);
}

using Settings = SamplingSettings;

constexpr double kMaxInt = std::numeric_limits<int>::max();
constexpr double kMaxSeed = 0x1p63 - 1024;  // the last double that fits an int64_t
constexpr double kLarge = 1e6;              // far past any use, and far from overflowing a float
constexpr bool kClamp = true;
constexpr bool kRefuse = false;

constexpr NumericSetting kNumericSettings[] = {
    {"seed", "-s,--seed", "", &Settings::seed, -kMaxSeed, kMaxSeed, kClamp,
     "Seed of the draws (its low 32 bits); -1 takes a new one for each request"},
    {"temperature", "--temp,--temperature", "general.sampling.temp", &Settings::temperature, 0, kLarge, kClamp,
     "Divides the logits; 0 always takes the likeliest token"},
    {"dynatemp_range", "--dynatemp-range", "", &Settings::dynatemp_range, 0, kLarge, kClamp,
     "How far the temperature may move with the entropy; 0 is off"},
    {"dynatemp_exponent", "--dynatemp-exp", "", &Settings::dynatemp_exponent, 0, kLarge, kRefuse,
     "Power of the relative entropy that moves the temperature"},
    {"top_k", "--top-k", "general.sampling.top_k", &Settings::top_k, 0, kMaxInt, kClamp,
     "Keep this many of the likeliest tokens; 0 is off"},
    {"top_p", "--top-p", "general.sampling.top_p", &Settings::top_p, 0, 1, kClamp,
     "Keep the likeliest tokens that reach this probability together; 1 is off"},
    {"min_p", "--min-p", "general.sampling.min_p", &Settings::min_p, 0, 1, kClamp,
     "Keep tokens with at least this share of the best one's probability; 0 is off"},
    {"top_n_sigma", "--top-nsigma,--top-n-sigma", "", &Settings::top_n_sigma, -1, kLarge, kClamp,
     "Keep logits within this many standard deviations of the best; 0 or less is off"},
    {"typical_p", "--typical,--typical-p", "", &Settings::typical_p, 0, 1, kClamp,
     "Keep the most typical tokens that pass this probability together; 1 is off"},
    {"xtc_probability", "--xtc-probability", "general.sampling.xtc_probability", &Settings::xtc_probability, 0, 1,
     kClamp, "Chance of removing the top choices; 0 is off"},
    {"xtc_threshold", "--xtc-threshold", "general.sampling.xtc_threshold", &Settings::xtc_threshold, 0, 1, kClamp,
     "Probability that makes a token a top choice; above 0.5 is off"},
    {"min_keep", "", "", &Settings::min_keep, 0, kMaxInt, kRefuse,
     "Fewest tokens that typical, top-p, min-p and XTC leave"},
    {"repeat_last_n", "--repeat-last-n", "general.sampling.penalty_last_n", &Settings::repeat_last_n, 0, kMaxInt,
     kRefuse, "How many of the latest tokens are penalized; 0 is off"},
    {"repeat_penalty", "--repeat-penalty", "general.sampling.penalty_repeat", &Settings::repeat_penalty, 0.001, kLarge,
     kRefuse, "Factor by which a recent token's logit is lowered; 1 is off"},
    {"presence_penalty", "--presence-penalty", "", &Settings::presence_penalty, -kLarge, kLarge, kRefuse,
     "Subtracted once from a recent token's logit"},
    {"frequency_penalty", "--frequency-penalty", "", &Settings::frequency_penalty, -kLarge, kLarge, kRefuse,
     "Subtracted from a token's logit for each recent use"},
    {"dry_multiplier", "--dry-multiplier", "", &Settings::dry_multiplier, -kLarge, kLarge, kRefuse,
     "DRY's penalty for continuing a repeated sequence; 0 is off"},
    {"dry_base", "--dry-base", "", &Settings::dry_base, 1, kLarge, kClamp,
     "Factor by which DRY's penalty grows with each further token"},
    {"dry_allowed_length", "--dry-allowed-length", "", &Settings::dry_allowed_length, 0, kMaxInt, kRefuse,
     "Longest repetition that DRY leaves alone"},
    {"dry_penalty_last_n", "--dry-penalty-last-n", "", &Settings::dry_penalty_last_n, 0, kMaxInt, kRefuse,
     "How many of the latest tokens DRY searches; 0 is off"},
    {"mirostat", "--mirostat", "general.sampling.mirostat", &Settings::mirostat, 0, 2, kClamp,
     "Version of Mirostat, which replaces every stage but the temperature; 0 is off"},
    {"mirostat_tau", "--mirostat-ent", "general.sampling.mirostat_tau", &Settings::mirostat_tau, 0, kLarge, kRefuse,
     "The surprise that Mirostat aims for, in bits"},
    {"mirostat_eta", "--mirostat-lr", "general.sampling.mirostat_eta", &Settings::mirostat_eta, 0, kLarge, kRefuse,
     "Mirostat's learning rate"},
    {"adaptive_target", "--adaptive-target", "", &Settings::adaptive_target, -1, 1, kClamp,
     "The probability that the adaptive_p stage aims for; below 0 is off"},
    {"adaptive_decay", "--adaptive-decay", "", &Settings::adaptive_decay, 0, 0.99, kClamp,
     "How much of its history adaptive_p keeps at each token"},
    {"n_probs", "", "", &Settings::n_probs, 0, 1000, kRefuse, "How many of the likeliest tokens to report"},
};
// NOLINTEND(modernize-use-designated-initializers)

}  // namespace

std::vector<SamplingStage> stages_from_names(std::span<const std::string> names) {
  std::vector<SamplingStage> stages;
  for (const std::string& name : names) append_named_stage(stages, name);
  return stages;
}

std::vector<SamplingStage> stages_from_list(std::string_view list) {
  std::vector<SamplingStage> stages;
  for (size_t begin = 0; begin < list.size();) {
    const size_t end = std::min(list.find_first_of(";,", begin), list.size());
    append_named_stage(stages, list.substr(begin, end - begin));
    begin = end + 1;
  }
  return stages;
}

std::vector<SamplingStage> stages_from_letters(std::string_view letters) {
  std::vector<SamplingStage> stages;
  for (const char& letter : letters) {
    append_stage(stages, std::ranges::find(kStages, letter, &StageNames::letter), {&letter, 1});
  }
  return stages;
}

std::string_view stage_name(SamplingStage stage) { return std::ranges::find(kStages, stage, &StageNames::stage)->name; }

double NumericSetting::get(const SamplingSettings& settings) const {
  return std::visit([&](auto pointer) { return static_cast<double>(settings.*pointer); }, member);
}

void NumericSetting::set(SamplingSettings& settings, double value) const {
  if (!std::isfinite(value)) throw Error("{} must be a finite number", field);
  if (is_integer() && value != std::trunc(value)) throw Error("{} must be a whole number, not {}", field, value);
  if (!clamps && (value < lowest || value > highest)) {
    throw Error("{} must be from {:.10g} to {:.10g}, not {:.10g}", field, lowest, highest, value);
  }
  std::visit(
      [&]<class T>(T Settings::* pointer) { settings.*pointer = static_cast<T>(std::clamp(value, lowest, highest)); },
      member);
}

std::span<const NumericSetting> numeric_settings() { return kNumericSettings; }

}  // namespace brasa
