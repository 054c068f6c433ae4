#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "sampling/settings.h"

namespace brasa {

// Fills dry_breaker_tokens from dry_sequence_breakers, if DRY is on. `pieces` holds each token's bytes, and `encode`
// tokenizes plain text. Throws an Error if the breakers are too long.
void resolve_dry_breakers(SamplingSettings& settings, std::span<const std::string_view> pieces,
                          const std::function<std::vector<Token>(std::string_view)>& encode);

}  // namespace brasa
