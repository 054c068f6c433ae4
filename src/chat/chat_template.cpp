#include "chat/chat_template.h"

#include <utility>

namespace brasa {
namespace {

constexpr std::string_view kChatMl =
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}";

// Templates test whether a key is there, so one with nothing to say is left out.
Json message_variable(const Message& message) {
  Json variable = {{"role", kRoleNames[static_cast<size_t>(message.role)]}, {"content", message.content}};
  if (message.name) variable["name"] = *message.name;
  if (message.reasoning) variable["reasoning_content"] = *message.reasoning;
  if (message.tool_call_id) variable["tool_call_id"] = *message.tool_call_id;
  for (const ToolCall& call : message.tool_calls) {
    variable["tool_calls"].push_back(
        {{"id", call.id}, {"type", "function"}, {"function", {{"name", call.name}, {"arguments", call.arguments}}}});
  }
  return variable;
}

}  // namespace

void ensure_bos(std::vector<Token>& prompt, const Tokenizer& tokenizer) {
  const std::optional<Token> bos = tokenizer.bos();
  if (bos && tokenizer.adds_bos() && (prompt.empty() || prompt.front() != *bos)) prompt.insert(prompt.begin(), *bos);
}

ChatTemplate::ChatTemplate(Tokenizer tokenizer, std::string_view source, Json kwargs)
    : tokenizer_(std::move(tokenizer)), template_(source.empty() ? kChatMl : source), kwargs_(std::move(kwargs)) {}

MarkedText ChatTemplate::render(const Conversation& conversation) const {
  Json untrusted = conversation.template_kwargs;
  untrusted["tools"] = conversation.tools.empty() ? Json() : Json(conversation.tools);  // None, as in transformers
  Json& messages = untrusted["messages"] = Json::array();
  for (const Message& message : conversation.messages) messages.push_back(message_variable(message));

  Json trusted = Json::object();
  for (const auto& [name, value] : kwargs_.items()) {
    if (!untrusted.contains(name)) trusted[name] = value;
  }
  const auto text_of = [&](std::optional<Token> token) { return token ? tokenizer_.piece(*token) : ""; };
  trusted["bos_token"] = text_of(tokenizer_.bos());
  trusted["eos_token"] = text_of(tokenizer_.eos());
  trusted["add_generation_prompt"] = conversation.add_generation_prompt;

  return template_.render({.trusted = trusted, .untrusted = untrusted, .trusted_roles = kRoleNames});
}

std::vector<Token> ChatTemplate::encode(const Conversation& conversation) const {
  std::vector<Token> prompt = tokenizer_.encode(render(conversation));
  ensure_bos(prompt, tokenizer_);
  return prompt;
}

}  // namespace brasa
