#pragma once

#include <optional>
#include <string>

#include "chat/chat.h"
#include "chat/chat_template.h"
#include "cli/flags.h"
#include "models/model.h"

namespace brasa {

// The flags that decide how conversations become prompts.
class ChatOptions {
 public:
  FlagGroup flags();

  // For a Chat: with the model's own templates, unless a flag gave another.
  ChatSettings settings(const Model& model) const;

  ChatTemplate make_template(const Tokenizer& tokenizer, const std::optional<std::string>& own_source) const {
    return {tokenizer, chat_template_.value_or(own_source.value_or("")), settings_.template_kwargs};
  }

 private:
  std::optional<std::string> chat_template_;  // empty for ChatML
  ChatSettings settings_;
};

}  // namespace brasa
