#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace brasa {

// The tokens that are matched literally before any other text is looked at, as a trie over their bytes.
class AddedTokens {
 public:
  struct Match {
    Token token = 0;
    size_t length = 0;
  };

  // Throws an Error if the piece is too long. Of equal pieces, the first counts.
  void add(std::string_view piece, Token token, bool is_control);

  bool any_starts_with(char byte) const { return first_bytes_[static_cast<uint8_t>(byte)]; }
  // The longest token that starts the text. A control token must also lie within its first `trusted` bytes.
  std::optional<Match> match(std::string_view text, size_t trusted) const;

 private:
  // Node 0 is the root, so as a link 0 means none.
  struct Node {
    char byte = 0;
    bool is_control = false;
    std::optional<Token> token;
    size_t first_child = 0;
    size_t next_sibling = 0;
  };

  size_t child(size_t parent, char byte) const;

  std::vector<Node> nodes_{1};
  std::array<bool, 256> first_bytes_{};
};

}  // namespace brasa
