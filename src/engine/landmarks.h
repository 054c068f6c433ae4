#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/token.h"

namespace brasa {

// What a token says about the shape of a conversation.
enum class TokenRole : uint8_t {
  kText,
  kEndsLine,   // holds a newline
  kEndsTurn,   // such as <|im_end|>
  kNamesUser,  // "user", as in a turn's header
  kOpensPart,  // such as <tool_response>
  kOpensCall,  // such as <tool_call>
};

// A position at which a later prompt is likely to part from this one. A recurrent model saves its state there.
struct Landmark {
  enum class Kind : uint8_t {
    kPassing,  // parts only if the history is edited
    kOpening,  // in the first turn, which holds the tools and the system text, and which other conversations share
    kLikely,   // where the next request is expected to part
  };

  int position = 0;
  Kind kind = Kind::kPassing;
};

struct Landmarks {
  std::vector<Landmark> all;  // ascending
  int opening_end = 0;        // of the first turn; without turns, of the first 4,096 tokens
  int reply_start = 0;        // the last landmark: the next prompt is expected to repeat this one up to there
};

// Finds landmarks from the tokens alone, so that they serve any template, and raw prompts too:
//  - the start of each message's text, except among very short ones;
//  - in the first two turns and the first 4,096 tokens, the end of each long line, and then enough that none is more
//    than 512 tokens from the one before; further on, 4,096.
// Likely are the starts of the second turn, of the reply to the last user message (templates drop the reasoning from
// there on when another follows) and of the reply that is now asked for.
// `roles` is by token; tokens past its end are text.
Landmarks find_landmarks(std::span<const Token> tokens, std::span<const TokenRole> roles);

inline TokenRole role_of(Token token, std::span<const TokenRole> roles) {
  return token < std::ssize(roles) ? roles[token] : TokenRole::kText;
}

}  // namespace brasa
