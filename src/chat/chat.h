#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "chat/constraints/compiler.h"
#include "chat/conversation.h"
#include "chat/event_stream.h"
#include "chat/reply/reply_format.h"
#include "engine/generation.h"
#include "tokenizer/tokenizer.h"

namespace brasa {

// The server's choices. A conversation overrides the template's variables key by key, and reasoning field by field.
struct ChatSettings {
  std::string chat_template;      // Jinja text; empty means ChatML
  std::string tool_use_template;  // if not empty, it serves the conversations that have tools
  Json template_kwargs = Json::object();
  ReasoningOptions reasoning;
  std::optional<bool> preserve_reasoning;  // of turns before the last query; when absent, the template decides
  bool prefill_assistant = true;           // whether a final assistant message may be continued unasked
  size_t remembered_tokens = 4 << 20;      // of generated turns, over all conversations
  std::filesystem::path turns_file;        // if not empty, it keeps those turns from one run to the next
};

// What a generation needs from a conversation.
struct ChatPrompt {
  std::vector<Token> tokens;
  ReplyFormat format;            // for the EventStream
  ConstraintFactory constraint;  // for Generation::constraint
  // For the EventStream of each choice, so that its turn is recognised when it comes back. It may be empty.
  EventStream::TurnObserver remember;
};

// Turns conversations into one model's prompts. Threads may share it.
class Chat {
 public:
  // Throws an Error if a template does not parse.
  Chat(const Tokenizer& tokenizer, ChatSettings settings);
  Chat(Chat&&) noexcept;
  ~Chat();

  // These three throw an Error, which is the client's fault, if the conversation cannot be served. Its message may
  // quote a client.
  ChatPrompt prepare(Conversation conversation) const;
  // The size of prepare()'s tokens. No grammar is compiled.
  size_t count_tokens(Conversation conversation) const;
  // The template's text, without remembered turns.
  std::string render(Conversation conversation) const;

  const ConstraintCompiler& constraints() const;
  // For /props: `chat_template`, and `chat_template_caps` under llama-server's names.
  const std::string& template_source() const;
  Json capabilities() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Starts a prompt with BOS, if the model wants one and the prompt has none yet.
void ensure_bos(std::vector<Token>& prompt, const Tokenizer& tokenizer);

}  // namespace brasa
