#include "api/chat_request.h"

#include <utility>

namespace brasa {
namespace {

void read_reasoning_budget(const Field& body, ReasoningOptions& reasoning) {
  for (const std::string_view name : {"thinking_budget_tokens", "reasoning_budget_tokens"}) {
    const Field field = body[name];
    if (field && field.integer(-1) >= 0) reasoning.budget = field.integer(0);  // -1 takes the server's
  }
  reasoning.budget_message = body["reasoning_budget_message"].optional_string();
}

}  // namespace

ChatRequest::ChatRequest(Conversation conversation, const Field& body, Field messages, const Field& format,
                         const std::string& scope)
    : conversation_(std::move(conversation)),
      body_(body),
      messages_(std::move(messages)),
      format_(read_format(body, format)) {
  if (conversation_.messages.empty()) messages_.fail("must hold at least one message");
  if (const Field kwargs = body["chat_template_kwargs"]) conversation_.template_kwargs = kwargs.object();
  read_reasoning_budget(body, conversation_.reasoning);
  conversation_.response_format = format_.format;
  conversation_.cache_scope = scope;
}

GenerationRequest ChatRequest::prepare(const ServedModel& model, const FieldNames& names) && {
  GenerationRequest request = read_generation_fields(body_, model, conversation_.cache_scope, names);
  ChatPrompt prompt = messages_.blame([&] {
    try {
      return model.chat.prepare(std::move(conversation_));
    } catch (const Error&) {
      // If the format also fails alone, the fault is its own.
      compile_format(format_, model, request.generation.cache_scope);
      throw;
    }
  });
  add_prompt(request, std::move(prompt.tokens), messages_, model);
  request.generation.constraint = std::move(prompt.constraint);
  request.reply_format = std::make_shared<ReplyFormat>(std::move(prompt.format));
  request.observer = std::move(prompt.remember);
  return request;
}

size_t ChatRequest::count_tokens(const Chat& chat) && {
  return messages_.blame([&] { return chat.count_tokens(std::move(conversation_)); });
}

std::string ChatRequest::render(const Chat& chat) && {
  return messages_.blame([&] { return chat.render(std::move(conversation_)); });
}

}  // namespace brasa
