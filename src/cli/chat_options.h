#pragma once

#include <optional>
#include <string>

#include "chat/chat_template.h"
#include "cli/flags.h"

namespace brasa {

// The flags that decide how conversations become prompts.
struct ChatOptions {
  FlagGroup flags();

  // `own_source` is the model's template, if it has one. Throws an Error if the one that counts does not parse.
  ChatTemplate make_template(const Tokenizer& tokenizer, const std::optional<std::string>& own_source) const;

  std::optional<std::string> chat_template;  // in place of the model's; empty for ChatML
  Json kwargs = Json::object();
  std::optional<bool> thinking;
  std::optional<bool> preserve_thinking;
};

}  // namespace brasa
