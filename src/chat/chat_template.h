#pragma once

#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/marked_text.h"
#include "chat/conversation.h"
#include "jinja/template.h"
#include "tokenizer/tokenizer.h"

namespace brasa {

// Starts a prompt with BOS, if the model wants one and the prompt has none yet.
void ensure_bos(std::vector<Token>& prompt, const Tokenizer& tokenizer);

// Turns conversations into one model's prompts. Threads may share it.
class ChatTemplate {
 public:
  // An empty `source` means ChatML. `kwargs` is an object of variables, which a conversation overrides key by key.
  // Throws an Error if the source does not parse.
  ChatTemplate(Tokenizer tokenizer, std::string_view source, Json kwargs);

  // Both throw an Error if the template refuses the conversation or fails on it. Its message may quote a client.
  MarkedText render(const Conversation& conversation) const;
  // Only the template's own text can become a control token.
  std::vector<Token> encode(const Conversation& conversation) const;

 private:
  Tokenizer tokenizer_;
  jinja::Template template_;
  Json kwargs_;
};

}  // namespace brasa
