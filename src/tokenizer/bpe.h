#pragma once

#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace brasa {

// The rules of byte-pair encoding: the token of each byte, and which neighbours join into which token.
struct MergeRules {
  static constexpr uint32_t kNever = UINT32_MAX;

  struct Merge {
    uint32_t rank = kNever;  // the lowest goes first
    Token result = 0;
  };

  static uint64_t pair(Token left, Token right) { return static_cast<uint64_t>(left) << 32 | right; }

  std::array<std::optional<Token>, 256> byte_tokens;
  boost::unordered_flat_map<uint64_t, Merge> merges;  // by pair
};

// Turns words into tokens, in n log n time however long they are. It serves one text, on one thread.
class WordEncoder {
 public:
  // Appends to `tokens`, which others may append to as well.
  WordEncoder(const MergeRules& rules, std::vector<Token>& tokens) : rules_(rules), tokens_(tokens) {}

  // A byte that has no token is left out, as in Hugging Face's tokenizers.
  void encode(std::string_view word);

 private:
  // A token of the word so far, in a linked list. Index 0 and the last index hold no token.
  struct Symbol {
    Token token = 0;
    uint32_t previous = 0;
    uint32_t next = 0;
    MergeRules::Merge merge;  // with the next symbol
  };
  struct Range {
    size_t begin = 0;
    size_t end = 0;
  };
  struct Hash : boost::hash<std::string_view> {
    using is_transparent = void;
    using is_avalanching = std::true_type;
  };

  void merge(std::string_view word);
  void offer_merge(uint32_t left);

  const MergeRules& rules_;
  std::vector<Token>& tokens_;
  std::vector<Symbol> symbols_;
  std::vector<uint64_t> queue_;  // a min-heap of rank << 32 | symbol, so the leftmost wins a tie
  // Most words of a text are repeats. This says where in tokens_ each first appeared.
  boost::unordered_flat_map<std::string, Range, Hash, std::equal_to<>> seen_;
};

}  // namespace brasa
