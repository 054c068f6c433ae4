#include "cache/token_path.h"

#include <algorithm>

namespace brasa {

TokenPath::TokenPath(PrefixKey root, std::span<const Token> tokens) : keys_{root} {
  tokens_.reserve(tokens.size());
  for (const Token token : tokens) append(token);
}

void TokenPath::append(Token token) {
  tokens_.push_back(token);
  if (size() % kPageTokens == 0) keys_.push_back(keys_.back().extended(tokens().last(kPageTokens)));
}

std::span<const Token> TokenPath::page_tokens(int page, int end) const {
  return tokens().subspan(page * kPageTokens, std::min(kPageTokens, end - page * kPageTokens));
}

Place TokenPath::page_place(int page, int end) const {
  const auto tail = page_tokens(page, end);
  return {.before = key_before(page), .tail = {tail.begin(), tail.end()}};
}

Place TokenPath::state_place(int position) const {
  Place place = page_place(position / kPageTokens, position);
  place.pool = Pool::kStates;
  return place;
}

int TokenPath::common_length(const TokenPath& other) const {
  const auto keys = std::span(keys_).first(std::min(keys_.size(), other.keys_.size()));
  const auto equal_keys =
      std::ranges::partition_point(keys, [&](const PrefixKey& key) { return key == other.keys_[&key - keys.data()]; }) -
      keys.begin();
  if (equal_keys == 0) return 0;
  const int page = static_cast<int>(equal_keys) - 1;
  return page * kPageTokens + brasa::common_length(page_tokens(page, size()), other.page_tokens(page, other.size()));
}

}  // namespace brasa
