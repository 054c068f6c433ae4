#pragma once

#include <optional>
#include <string>

#include "chat/chat.h"
#include "cli/flags.h"
#include "models/model.h"

namespace brasa {

// The flags that decide how conversations become prompts.
class ChatOptions {
 public:
  FlagGroup flags();

  // For a Chat: with the model's own templates, unless a flag gave another.
  ChatSettings settings(const Model& model) const;

 private:
  std::optional<std::string> chat_template_;  // empty for ChatML
  ChatSettings settings_;
};

}  // namespace brasa
