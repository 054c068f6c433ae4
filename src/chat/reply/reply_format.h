#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "chat/conversation.h"
#include "chat/reply/tool_syntax.h"

namespace brasa {

// What is known of a reply before it is generated. By default it is plain text, which is passed on as it is.
struct ReplyFormat {
  const ToolSyntax* syntax = nullptr;  // null if calls are not looked for: there are no tools, or none may be called
  std::vector<Json> tools;             // as in Conversation; their schemas give the arguments their types

  bool has_reasoning = false;        // the reply may begin with a think block
  bool starts_in_reasoning = false;  // the generation prompt has opened one
  ReasoningFormat reasoning_format = ReasoningFormat::kSeparate;

  // What the prompt holds of this reply after the generation prompt, tags included, when a client has begun it. Its
  // reasoning and text are not repeated in events.
  std::string prefill;
};

}  // namespace brasa
