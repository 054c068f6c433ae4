// OpenAI's chat completions.
#include <utility>

#include "api/chat_request.h"
#include "api/conversation_fields.h"
#include "api/openai_dialect.h"
#include "api/reports.h"
#include "api/routes.h"
#include "api/sampling_fields.h"

namespace brasa {
namespace {

constexpr OpenAiNames kChatNames = {
    .id_prefix = "chatcmpl-", .whole_object = "chat.completion", .event_object = "chat.completion.chunk"};
constexpr int kDefaultTopLogprobs = 20;

Message read_message(const Field& field) {
  Message message{.role = read_role(field["role"]),
                  .name = field["name"].optional_string(),
                  .reasoning = field["reasoning_content"].optional_string(),
                  .tool_call_id = field["tool_call_id"].optional_string()};
  if (const Field other = field["reasoning"]; !message.reasoning && other.json().is_string()) {
    message.reasoning = other.string();
  }
  add_content(message, field["content"]);
  for (const Field& call : field["tool_calls"].items()) {
    message.tool_calls.push_back({.id = call["id"].optional_string().value_or(""),
                                  .name = call["function"]["name"].string(),
                                  .arguments = read_arguments(call["function"]["arguments"])});
  }
  return message;
}

std::string read_function_name(const Field& tool) {
  if (tool["type"].string() != "function") tool["type"].fail(R"(must be "function")");
  return read_tool_name(tool["function"]["name"]);
}

void read_tools(const Field& body, Conversation& conversation) {
  refuse_unsupported(body["functions"]);
  for (const Field& tool : body["tools"].items()) {
    read_function_name(tool);
    if (const Field parameters = tool["function"]["parameters"]) parameters.object();
    conversation.tools.push_back(tool.json());
  }
  read_openai_tool_choice(conversation, body["tool_choice"], read_function_name);
  conversation.parallel_tool_calls = body["parallel_tool_calls"].boolean(true);
}

ChatRequest read_chat(const Field& body, const std::string& scope) {
  Conversation conversation{.add_generation_prompt = body["add_generation_prompt"].boolean(true)};
  if (const Field field = body["continue_final_message"]) {
    conversation.continue_final_message = field.boolean(false);
    if (field.boolean(false) && body["add_generation_prompt"].boolean(false)) {
      field.fail("cannot go with add_generation_prompt");
    }
  }
  if (body["reasoning_effort"].json() == "none") conversation.reasoning.enabled = false;
  if (const Field field = body["reasoning_format"]) {
    conversation.reasoning.format = field.blame([&] { return parse_reasoning_format(field.string()); });
  }
  read_tools(body, conversation);

  const Field messages = body["messages"];
  for (const Field& message : messages.items()) conversation.messages.push_back(read_message(message));
  return {std::move(conversation), body, messages, body["response_format"], scope};
}

void read_logprobs(const Field& body, SamplingSettings& settings) {
  const Field count = body["top_logprobs"];
  if (!body["logprobs"].boolean(false)) {
    if (count && count.json() != 0) count.fail("needs logprobs to be true");
  } else if (count) {
    read_logprob_count(count, settings);
  } else if (!settings.logprobs) {
    settings.logprobs = true;
    settings.n_probs = kDefaultTopLogprobs;
  }
}

Json call_json(const Part& part) {
  return {
      {"id", part.call.id}, {"type", "function"}, {"function", {{"name", part.call.name}, {"arguments", part.text}}}};
}

Json call_delta(const Part& part, const Json& members) {
  Json call = {{"index", part.call.index}};
  call.update(members);
  return {{"delta", {{"tool_calls", Json::array({std::move(call)})}}}};
}

class ChatDialect final : public OpenAiDialect {
 public:
  ChatDialect(const Field& body, GenerationRequest request, const ServedModel& model)
      : OpenAiDialect(kChatNames, body, std::move(request), model) {}

  void begin_stream(EventWriter& writer) const override {
    for (int index = 0; index < request().choices(); ++index) {
      writer.send(event(index, {{"delta", {{"role", "assistant"}, {"content", nullptr}}}}));
    }
  }

  void begin_part(const Choice& choice, EventWriter& writer) const override {
    const Part& part = choice.parts.back();
    if (part.kind == Part::Kind::kCall) writer.send(event(choice.index, call_delta(part, call_json(part))));
  }

 protected:
  Json answer_json(const Choice& choice) const override {
    Json message = {{"role", "assistant"}, {"content", choice.text}};
    std::string reasoning;
    for (const Part& part : choice.parts) {
      if (part.kind == Part::Kind::kReasoning) reasoning += part.text;
      if (part.kind == Part::Kind::kCall) message["tool_calls"].push_back(call_json(part));
    }
    if (!reasoning.empty()) message["reasoning_content"] = std::move(reasoning);
    if (choice.text.empty() && choice.has_calls()) message["content"] = nullptr;
    return {{"message", std::move(message)}};
  }

  Json delta_json(const Part& part, std::string_view text) const override {
    if (text.empty()) return {{"delta", Json::object()}};
    if (part.kind == Part::Kind::kCall) return call_delta(part, {{"function", {{"arguments", text}}}});
    return {{"delta", {{part.kind == Part::Kind::kText ? "content" : "reasoning_content", text}}}};
  }

  Json logprobs_json(std::span<const OutputToken> tokens) const override {
    return {{"content", probabilities_json(tokens, tokenizer(), Scale::kLogarithmic)}};
  }
};

}  // namespace

std::unique_ptr<Dialect> read_chat_completion(const Field& body, const ServedModel& model, const std::string& scope) {
  GenerationRequest request = read_chat(body, scope).prepare(model);
  read_logprobs(body, request.generation.sampling);
  return std::make_unique<ChatDialect>(body, std::move(request), model);
}

Json count_chat_tokens(const Field& body, const ServedModel& model, const std::string& scope) {
  return input_tokens_json(read_chat(body, scope).count_tokens(model.chat));
}

Json apply_template(const Field& body, const ServedModel& model, const std::string& scope) {
  return {{"prompt", read_chat(body, scope).render(model.chat)}};
}

}  // namespace brasa
