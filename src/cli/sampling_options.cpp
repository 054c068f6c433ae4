#include "cli/sampling_options.h"

#include <spdlog/spdlog.h>

#include <boost/algorithm/string/replace.hpp>
#include <cmath>
#include <set>

namespace brasa {
namespace {

// "TOKEN+BIAS" or "TOKEN-BIAS"
LogitBias parse_logit_bias(std::string_view value) {
  const size_t sign = value.find_first_of("+-");
  if (sign == std::string_view::npos) throw Error("'{}' is neither TOKEN+BIAS nor TOKEN-BIAS", value);
  const auto bias = static_cast<float>(parse_number(value.substr(value[sign] == '+' ? sign + 1 : sign)));
  if (!std::isfinite(bias) && bias != LogitBias::kBan) throw Error("'{}' has no usable bias", value);
  return {.token = static_cast<Token>(parse_integer(value.substr(0, sign), 0)), .bias = bias};
}

// A bad default is no reason to refuse a model.
void apply_default(std::string_view key, const Metadata& model, auto apply) {
  try {
    if (model.contains(key)) apply();
  } catch (const Error& error) {
    spdlog::warn("the model's {} is ignored: {}", key, error.what());
  }
}

}  // namespace

void SamplingOptions::add(Edit edit) {
  SamplingSettings trial;
  edit(trial);  // so that a bad value is refused now, under its flag's name
  edits_.push_back(std::move(edit));
}

FlagGroup SamplingOptions::flags() {
  const std::set<std::string_view> listed = {"temperature",      "top_k", "top_p", "min_p", "repeat_penalty",
                                             "presence_penalty", "seed"};
  FlagGroup group("Sampling (defaults come from the model; llama-server's other sampling flags work too)", {});
  for (const NumericSetting& setting : numeric_settings()) {
    if (setting.flag.empty()) continue;
    group.flags.emplace_back(
        setting.flag, "N", setting.field == "top_k" ? "LLAMA_ARG_TOP_K" : "",
        listed.contains(setting.field) ? setting.help : "", [this, &setting](std::string_view value) {
          add([&setting, number = parse_number(value)](auto& settings) { setting.set(settings, number); });
        });
  }
  const auto set_stages = [this](auto parse) {
    return [this, parse](std::string_view value) {
      add([stages = parse(value)](auto& settings) { settings.stages = stages; });
    };
  };
  group.flags.emplace_back("--samplers", "LIST", "", "", set_stages(stages_from_list));
  group.flags.emplace_back("--sampler-seq,--sampling-seq", "LETTERS", "", "", set_stages(stages_from_letters));
  group.flags.emplace_back("-l,--logit-bias", "TOKEN+BIAS", "", "", [this](std::string_view value) {
    add([bias = parse_logit_bias(value)](auto& settings) { settings.logit_bias.push_back(bias); });
  });
  group.flags.emplace_back("--dry-sequence-breaker", "TEXT", "", "", [this](std::string_view value) {
    dry_breakers_.push_back(boost::replace_all_copy(std::string(value), "\\n", "\n"));
    if (value == "none") dry_breakers_.clear();
    add([breakers = dry_breakers_](auto& settings) { settings.dry_sequence_breakers = breakers; });
  });
  return group;
}

SamplingSettings SamplingOptions::settings(const Metadata& model, int vocabulary_size) const {
  SamplingSettings settings;
  for (const NumericSetting& setting : numeric_settings()) {
    apply_default(setting.gguf_key, model, [&] { setting.set(settings, model.get<double>(setting.gguf_key)); });
  }
  constexpr std::string_view kOrderKey = "general.sampling.sequence";
  apply_default(kOrderKey, model, [&] { settings.stages = stages_from_list(model.get<std::string_view>(kOrderKey)); });
  for (const Edit& edit : edits_) edit(settings);
  for (const LogitBias& bias : settings.logit_bias) {
    if (bias.token >= vocabulary_size) throw Error("--logit-bias: the model has no token {}", bias.token);
  }
  return settings;
}

}  // namespace brasa
