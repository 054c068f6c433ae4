#pragma once

#include <optional>
#include <string>

#include "cli/flags.h"

namespace brasa {

// The flags that decide how conversations become prompts.
struct ChatOptions {
  FlagGroup flags();

  // As a JSON object.
  std::string template_kwargs() const;

  std::optional<std::string> chat_template;  // in place of the model's; empty for ChatML
  std::string kwargs = "{}";
  std::optional<bool> thinking;
  std::optional<bool> preserve_thinking;
};

}  // namespace brasa
