#include "models/hyperparameters.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace brasa {

int Hyperparameters::count(std::string_view name, int limit, std::optional<int> fallback) const {
  const std::string full_key = key(name);
  int64_t value = 0;
  if (!metadata_->contains(full_key) && fallback) {
    value = *fallback;
  } else if (metadata_->is_array(full_key)) {
    const auto values = metadata_->get<std::vector<int64_t>>(full_key);
    if (values.empty() || std::ranges::count(values, values.front()) != values.size()) {
      throw Error("{} must be the same in every layer", full_key);
    }
    value = values.front();
  } else {
    value = metadata_->get<int64_t>(full_key);
  }
  if (value < 1 || value > limit) throw Error("{} is {}, but must be from 1 to {}", full_key, value, limit);
  return static_cast<int>(value);
}

float Hyperparameters::positive(std::string_view name, std::optional<float> fallback) const {
  const float value = fallback ? metadata_->get<float>(key(name), *fallback) : metadata_->get<float>(key(name));
  if (!std::isfinite(value) || value <= 0) throw Error("{} is {}, but must be a positive number", key(name), value);
  return value;
}

}  // namespace brasa
