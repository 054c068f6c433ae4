#include "chat/token_roles.h"

namespace brasa {
namespace {

TokenRole role_by_spelling(std::string_view piece, TokenType type) {
  const bool opening_tag =
      type != TokenType::kNormal && piece.starts_with('<') && !piece.starts_with("</") && !piece.starts_with("<|");
  if (opening_tag) return piece.ends_with("tool_call>") ? TokenRole::kOpensCall : TokenRole::kOpensPart;
  if (piece == "user") return TokenRole::kNamesUser;
  return piece.find('\n') != std::string_view::npos ? TokenRole::kEndsLine : TokenRole::kText;
}

}  // namespace

std::vector<TokenRole> token_roles(const Tokenizer& tokenizer) {
  std::vector<TokenRole> roles(tokenizer.size());
  for (Token token = 0; token < tokenizer.size(); ++token) {
    roles[token] = role_by_spelling(tokenizer.piece(token), tokenizer.type(token));
  }
  for (const Token token : tokenizer.end_tokens()) roles[token] = TokenRole::kEndsTurn;
  return roles;
}

}  // namespace brasa
