#include "api/sampling_fields.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "api/token_fields.h"
#include "sampling/dry.h"

namespace brasa {
namespace {

constexpr size_t kMaxBiasedTokens = 300'000;  // more than any vocabulary has
constexpr double kMaxBias = 1e9;              // far past certainty, yet sums of biases stay finite

std::vector<std::string> read_strings(const Field& field) {
  std::vector<std::string> strings;
  for (const Field& item : field.items()) strings.push_back(item.string());
  return strings;
}

std::vector<SamplingStage> read_stages(const Field& field) {
  return field.json().is_string() ? stages_from_letters(field.string()) : stages_from_names(read_strings(field));
}

float read_bias(const Field& field) {
  if (field.json() == false) return LogitBias::kBan;
  if (!field.json().is_number() || std::abs(field.number()) > kMaxBias) {
    field.fail(std::format("must be false or a number from {:g} to {:g}", -kMaxBias, kMaxBias));
  }
  return static_cast<float>(field.number());
}

// The key of a bias is an id in decimal, or else text.
std::vector<Token> tokens_of_key(std::string_view key, const Field& field, const Tokenizer& tokenizer) {
  Token token = -1;
  const char* const end = std::to_address(key.end());
  if (key.empty() || std::from_chars(std::to_address(key.begin()), end, token).ptr != end) {
    return tokenizer.encode(key, /*parse_special=*/true);
  }
  if (token < 0 || token >= tokenizer.size()) {
    field.fail(std::format("names no token: ids go from 0 to {}", tokenizer.size() - 1));
  }
  return {token};
}

// OpenAI's {"id": bias}, or llama-server's [[id or text, bias]]. Text biases each of its tokens.
std::vector<LogitBias> read_logit_bias(const Field& field, const Tokenizer& tokenizer) {
  std::vector<LogitBias> biases;
  const auto add = [&](const std::vector<Token>& tokens, float bias) {
    if (biases.size() + tokens.size() > kMaxBiasedTokens) {
      field.fail(std::format("may name at most {} tokens", kMaxBiasedTokens));
    }
    for (const Token token : tokens) biases.push_back({token, bias});
  };
  if (field.json().is_object()) {
    for (const auto& [key, bias] : field.members()) add(tokens_of_key(key, bias, tokenizer), read_bias(bias));
    return biases;
  }
  for (const Field& entry : field.items()) {
    const std::vector<Field> pair = entry.items();
    if (pair.size() != 2) entry.fail("must be a pair: a token id or text, and a bias");
    const Field& target = pair[0];
    add(target.json().is_string() ? tokenizer.encode(target.string(), /*parse_special=*/true)
                                  : std::vector{read_token(target, tokenizer)},
        read_bias(pair[1]));
  }
  return biases;
}

}  // namespace

SamplingSettings read_sampling(const Field& body, const SamplingSettings& defaults, const Tokenizer& tokenizer) {
  SamplingSettings settings = defaults;
  for (const NumericSetting& setting : numeric_settings()) {
    if (const Field field = body[setting.field]) field.blame([&] { setting.set(settings, field.number()); });
  }
  if (const Field field = body["samplers"]) settings.stages = field.blame([&] { return read_stages(field); });
  if (const Field field = body["logit_bias"]) settings.logit_bias = read_logit_bias(field, tokenizer);
  settings.post_sampling_probs = body["post_sampling_probs"].boolean(defaults.post_sampling_probs);
  settings.logprobs = settings.n_probs > 0;

  const Field breakers = body["dry_sequence_breakers"];
  if (breakers) settings.dry_sequence_breakers = read_strings(breakers);
  const auto encode = [&](std::string_view text) { return tokenizer.encode(text, /*parse_special=*/false); };
  breakers.blame([&] { resolve_dry_breakers(settings, tokenizer.pieces(), encode); });
  return settings;
}

void read_logprob_count(const Field& count, SamplingSettings& settings) {
  const NumericSetting& limits = *std::ranges::find(numeric_settings(), "n_probs", &NumericSetting::field);
  settings.n_probs = count.integer(0, static_cast<int>(limits.highest));
  settings.logprobs = true;
}

Json sampling_json(const SamplingSettings& settings) {
  Json fields;
  for (const NumericSetting& setting : numeric_settings()) {
    std::visit([&](auto member) { fields[setting.field] = settings.*member; }, setting.member);
  }
  fields["dry_sequence_breakers"] = settings.dry_sequence_breakers;
  fields["post_sampling_probs"] = settings.post_sampling_probs;
  Json& stages = fields["samplers"] = Json::array();
  for (const SamplingStage stage : settings.stages) stages.push_back(stage_name(stage));
  return fields;
}

}  // namespace brasa
