#include "models/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

namespace brasa {
namespace {

// As in llama.cpp, a factor without a type is linear.
std::string_view scaling_type(const Hyperparameters& hyperparameters) {
  const auto type = hyperparameters.find<std::string_view>("rope.scaling.type").value_or("linear");
  if (!is_rope_scaling(type)) {
    throw Error("{} is {}, but only none, linear and yarn are supported", hyperparameters.key("rope.scaling.type"),
                type);
  }
  return type;
}

// Old files use the second key. A factor of 0 is none.
double scaling_factor(const Hyperparameters& hyperparameters) {
  if (scaling_type(hyperparameters) == "none") return 1;
  for (const std::string_view name : {"rope.scaling.factor", "rope.scale_linear"}) {
    if (const auto factor = hyperparameters.find<float>(name)) return factor == 0 ? 1 : hyperparameters.positive(name);
  }
  return 1;
}

// For each pair, the share of linear scaling that YaRN gives it: none if it turns many times within the trained
// context, all if it turns less than once, and a ramp between.
std::vector<double> yarn_shares(const Hyperparameters& hyperparameters, int dimensions, double base) {
  const int context = original_context(hyperparameters);
  const auto pair_that_turns = [&](double times) {
    return dimensions * std::log(context / (2 * std::numbers::pi * times)) / (2 * std::log(base));
  };
  const double fast = pair_that_turns(hyperparameters.positive("rope.scaling.yarn_beta_fast", 32));
  const double slow = pair_that_turns(hyperparameters.positive("rope.scaling.yarn_beta_slow", 1));
  const double low = std::max(std::floor(fast), 0.0);
  const double high = std::min(std::ceil(slow), dimensions - 1.0);
  std::vector<double> shares(dimensions / 2);
  for (int pair = 0; pair < shares.size(); ++pair) {
    shares[pair] = std::clamp((pair - low) / std::max(high - low, 1e-3), 0.0, 1.0);
  }
  return shares;
}

}  // namespace

int rope_dimensions(const Hyperparameters& hyperparameters, int head_size) {
  const int dimensions = hyperparameters.count("rope.dimension_count", head_size, head_size);
  if (dimensions % 2 != 0) {
    throw Error("{} is {}, but must be even", hyperparameters.key("rope.dimension_count"), dimensions);
  }
  return dimensions;
}

ops::Rope read_rope(const Hyperparameters& hyperparameters, int head_size, ops::Rope::Pairing pairing,
                    std::span<const float> divisors) {
  const int dimensions = rope_dimensions(hyperparameters, head_size);
  const double base = hyperparameters.positive("rope.freq_base", 10000);
  if (base <= 1) throw Error("{} is {}, but must be above 1", hyperparameters.key("rope.freq_base"), base);

  const double factor = scaling_factor(hyperparameters);
  const double extrapolation = hyperparameters.find<float>("rope.scaling.yarn_ext_factor")
                                   .value_or(scaling_type(hyperparameters) == "yarn" ? 1 : 0);
  if (std::isnan(extrapolation) || extrapolation < 0 || extrapolation > 1) {
    throw Error("{} is {}, but must be from 0 to 1", hyperparameters.key("rope.scaling.yarn_ext_factor"),
                extrapolation);
  }

  ops::Rope rope{.pairing = pairing, .magnitude = hyperparameters.positive("rope.scaling.attn_factor", 1)};
  std::vector<double> shares(dimensions / 2, 1);
  if (extrapolation > 0) {
    shares = yarn_shares(hyperparameters, dimensions, base);
    for (double& share : shares) share = std::lerp(1, share, extrapolation);
    // llama.cpp's converter keeps transformers' attention_factor under this key.
    rope.magnitude *= hyperparameters.positive("rope.scaling.yarn_attn_factor", yarn_magnitude(factor));
  }
  for (int pair = 0; pair < dimensions / 2; ++pair) {
    const double frequency = std::pow(base, -2.0 * pair / dimensions) / (divisors.empty() ? 1 : divisors[pair]);
    rope.frequencies.push_back(std::lerp(frequency, frequency / factor, shares[pair]));
  }
  return rope;
}

bool is_rope_scaling(std::string_view type) { return type == "none" || type == "linear" || type == "yarn"; }

int original_context(const Hyperparameters& hyperparameters) {
  return hyperparameters.count(kOriginalContextKey, kMaxContext, hyperparameters.context_length());
}

int scaled_context(const Hyperparameters& hyperparameters) {
  const int stated = hyperparameters.context_length();
  if (!hyperparameters.find<int64_t>(kOriginalContextKey)) return stated;
  const double scaled = std::round(original_context(hyperparameters) * scaling_factor(hyperparameters));
  return static_cast<int>(std::clamp<double>(scaled, stated, kMaxContext));
}

double yarn_magnitude(double factor) { return 1 + 0.1 * std::log(std::max(factor, 1.0)); }

}  // namespace brasa
