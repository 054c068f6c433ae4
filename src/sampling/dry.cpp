#include "sampling/dry.h"

#include <array>
#include <cstdint>
#include <map>

#include "base/error.h"

namespace brasa {
namespace {

// Of all breakers together. It bounds the work on each token of the vocabulary and of the history.
constexpr size_t kMaxBreakerBytes = 1024;

}  // namespace

void resolve_dry_breakers(SamplingSettings& settings, std::span<const std::string_view> pieces,
                          const std::function<std::vector<Token>(std::string_view)>& encode) {
  settings.dry_breaker_tokens.clear();
  if (!settings.uses_dry()) return;

  std::array<std::vector<std::string_view>, 256> by_first_byte;
  size_t bytes = 0;
  for (const std::string& breaker : settings.dry_sequence_breakers) {
    bytes += breaker.size();
    if (bytes > kMaxBreakerBytes) throw Error("dry_sequence_breakers hold more than {} bytes", kMaxBreakerBytes);
    if (!breaker.empty()) by_first_byte[static_cast<uint8_t>(breaker.front())].push_back(breaker);
  }

  // A head is a token that holds a breaker, or ends with the start of one. The key is the text that must follow.
  std::map<std::string_view, std::vector<Token>> heads;
  for (Token token = 0; token < pieces.size(); ++token) {
    for (std::string_view rest = pieces[token]; !rest.empty(); rest.remove_prefix(1)) {
      for (const std::string_view breaker : by_first_byte[static_cast<uint8_t>(rest.front())]) {
        const std::string_view overlap = rest.substr(0, breaker.size());
        if (breaker.starts_with(overlap)) heads[breaker.substr(overlap.size())].push_back(token);
      }
    }
  }
  for (auto& [missing, tokens] : heads) {
    settings.dry_breaker_tokens.push_back({.heads = std::move(tokens), .tail = encode(missing)});
  }
}

}  // namespace brasa
