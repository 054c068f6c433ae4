#pragma once

#include <span>
#include <vector>

#include "cache/prefix_key.h"
#include "runtime/runner.h"

namespace brasa {

// Where a page or a state hangs in the prefix tree: after some whole pages, and then `tail`. A page holds the positions
// of its tail; a state is the one that follows the tail, which may be empty.
struct Place {
  Pool pool = Pool::kPages;
  PrefixKey before;
  std::vector<Token> tail;

  auto operator<=>(const Place&) const = default;
};

// A sequence's tokens, with the key of each run of whole pages.
class TokenPath {
 public:
  TokenPath(PrefixKey root, std::span<const Token> tokens);

  void append(Token token);

  int size() const { return static_cast<int>(tokens_.size()); }
  std::span<const Token> tokens() const { return tokens_; }
  // Of the prefix that ends where this page begins.
  const PrefixKey& key_before(int page) const { return keys_[page]; }
  // Those of this page that lie before position `end`.
  std::span<const Token> page_tokens(int page, int end) const;
  Place page_place(int page, int end) const;
  Place state_place(int position) const;

  // The length of the common prefix, in time logarithmic in it.
  int common_length(const TokenPath& other) const;

 private:
  std::vector<Token> tokens_;
  std::vector<PrefixKey> keys_;
};

}  // namespace brasa
