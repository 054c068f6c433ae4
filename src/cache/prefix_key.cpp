#include "cache/prefix_key.h"

#include <openssl/sha.h>

#include <algorithm>
#include <cstring>
#include <format>

namespace brasa {

PrefixKey PrefixKey::root(std::string_view identity) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(identity.data()), identity.size(), digest.data());
  PrefixKey key;
  std::memcpy(key.words.data(), digest.data(), sizeof key.words);
  return key;
}

PrefixKey PrefixKey::extended(std::span<const Token> tokens) const {
  std::string bytes(reinterpret_cast<const char*>(words.data()), sizeof words);
  bytes.append(reinterpret_cast<const char*>(tokens.data()), tokens.size_bytes());
  return root(bytes);
}

std::string PrefixKey::hex() const { return std::format("{:016x}{:016x}", words[0], words[1]); }

int common_length(std::span<const Token> a, std::span<const Token> b) {
  return static_cast<int>(std::ranges::mismatch(a, b).in1 - a.begin());
}

}  // namespace brasa
