#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/marked_text.h"
#include "cache/prefix_key.h"
#include "chat/conversation.h"
#include "chat/prompt/turn_frames.h"
#include "chat/prompt/turn_memory.h"
#include "tokenizer/tokenizer.h"

namespace brasa {

// A conversation as a template wrote it.
struct RenderedPrompt {
  MarkedText text;
  std::optional<TurnFrames> frames;
  std::vector<Message> replies;  // the assistant's messages in it, in order
  std::vector<Json> tools;       // all that may be called
};

struct EncodedPrompt {
  std::vector<Token> tokens;
  // The reply that is asked for, with the generation prompt's tokens. Absent if it could not be found again.
  std::optional<GeneratedTurn> next_turn;
};

// Tokenizes a prompt. An assistant's turn takes the tokens that were generated for it if everything before it is the
// same as then, which is when the cache has them, and if it means the same.
EncodedPrompt encode_prompt(const RenderedPrompt& prompt, const Tokenizer& tokenizer, TurnMemory& memory,
                            const std::string& scope);

}  // namespace brasa
