#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/token.h"

namespace brasa {

// Names a token prefix of one model. It is half of a SHA-256, so no client can make its prefix pass for another's.
struct PrefixKey {
  std::array<uint64_t, 2> words{};

  // The key of the empty prefix. `identity` is everything besides the tokens that decides the cached values.
  static PrefixKey root(std::string_view identity);
  // Prefixes are extended a page at a time, and at the end by what is left.
  PrefixKey extended(std::span<const Token> tokens) const;

  std::string hex() const;
  auto operator<=>(const PrefixKey&) const = default;

  struct Hash {
    size_t operator()(const PrefixKey& key) const { return key.words[0]; }
  };
};

// How many leading tokens are equal.
int common_length(std::span<const Token> a, std::span<const Token> b);

inline bool starts_with(std::span<const Token> tokens, std::span<const Token> start) {
  return common_length(tokens, start) == std::ssize(start);
}

}  // namespace brasa
