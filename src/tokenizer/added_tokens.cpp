#include "tokenizer/added_tokens.h"

#include "base/error.h"

namespace brasa {
namespace {

// Bounds the work at each position of a text. Real added tokens have a few dozen bytes.
constexpr size_t kMaxPieceBytes = 256;

}  // namespace

void AddedTokens::add(std::string_view piece, Token token, bool is_control) {
  if (piece.size() > kMaxPieceBytes) throw Error("added token {} is longer than {} bytes", token, kMaxPieceBytes);
  if (piece.empty()) return;
  first_bytes_[static_cast<uint8_t>(piece.front())] = true;
  size_t node = 0;
  for (const char byte : piece) {
    if (child(node, byte) == 0) {
      nodes_.push_back({.byte = byte, .next_sibling = nodes_[node].first_child});
      nodes_[node].first_child = nodes_.size() - 1;
    }
    node = child(node, byte);
  }
  if (nodes_[node].token) return;
  nodes_[node].token = token;
  nodes_[node].is_control = is_control;
}

std::optional<AddedTokens::Match> AddedTokens::match(std::string_view text, size_t trusted) const {
  std::optional<Match> longest;
  size_t index = 0;
  for (size_t length = 1; length <= text.size(); ++length) {
    index = child(index, text[length - 1]);
    if (index == 0) break;
    const Node& node = nodes_[index];
    if (node.token && (!node.is_control || length <= trusted)) longest = Match{.token = *node.token, .length = length};
  }
  return longest;
}

size_t AddedTokens::child(size_t parent, char byte) const {
  size_t node = nodes_[parent].first_child;
  while (node != 0 && nodes_[node].byte != byte) node = nodes_[node].next_sibling;
  return node;
}

}  // namespace brasa
