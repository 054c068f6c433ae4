#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/marked_text.h"
#include "chat/conversation.h"
#include "chat/prompt/turn_frames.h"
#include "chat/reply/tool_syntax.h"
#include "jinja/template.h"
#include "tokenizer/tokenizer.h"

namespace brasa {

// What a template can do, found from its source and by rendering samples.
struct TemplateTraits {
  const ToolSyntax* syntax = nullptr;  // its own
  bool reasons = false;
  bool preserves_reasoning = false;  // of turns before the last query, at least if it is asked to
  bool takes_system = true;          // as the first message
  bool takes_late_system = true;
  bool takes_parallel_calls = true;
  std::optional<TurnFrames> frames;
};

struct TemplateInput {
  std::vector<Message> messages;  // tidy, and with no more calls a turn than the template takes
  std::span<const Json> tools;
  Json server_kwargs = Json::object();
  Json client_kwargs = Json::object();  // override the server's
  bool add_generation_prompt = true;
};

// The variables by which templates are asked to keep or drop the reasoning of earlier turns.
Json preserve_reasoning_kwargs(bool preserve);

// A chat template that takes any tidy history: what it would refuse, drop or misread is first put in a form that it
// knows. Threads may share it.
class PromptTemplate {
 public:
  // An empty `source` means ChatML. Throws an Error if it does not parse.
  PromptTemplate(const Tokenizer& tokenizer, std::string source);

  // Throws an Error, which may quote a client, if the template fails all the same.
  MarkedText render(TemplateInput input) const;

  const std::string& source() const { return source_; }
  const TemplateTraits& traits() const { return traits_; }
  // The one in which its prompts ask for calls.
  const ToolSyntax& syntax() const { return traits_.syntax != nullptr ? *traits_.syntax : kHermesJson; }

 private:
  TemplateTraits find_traits() const;
  MarkedText render_insisting(TemplateInput& input) const;
  MarkedText render_as_is(const TemplateInput& input) const;

  std::string source_;
  jinja::Template template_;
  std::string bos_;
  std::string eos_;
  TemplateTraits traits_;
};

}  // namespace brasa
