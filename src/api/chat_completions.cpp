// OpenAI's chat completions.
#include <algorithm>
#include <utility>

#include "api/json_text.h"
#include "api/openai_dialect.h"
#include "api/reports.h"
#include "api/routes.h"
#include "api/sampling_fields.h"

namespace brasa {
namespace {

constexpr OpenAiNames kChatNames = {
    .id_prefix = "chatcmpl-", .whole_object = "chat.completion", .event_object = "chat.completion.chunk"};
constexpr int kDefaultTopLogprobs = 20;

Role read_role(const Field& field) {
  if (field.string() == "developer") return Role::kSystem;
  const auto* const found = std::ranges::find(kRoleNames, field.string());
  if (found == kRoleNames.end()) field.fail("must be system, developer, user, assistant or tool");
  return static_cast<Role>(found - kRoleNames.begin());
}

std::string read_content(const Field& field) {
  if (field.json().is_string()) return field.string();
  if (field && !field.json().is_array()) field.fail("must be a string or an array of parts");
  std::string content;
  std::string_view separator;
  for (const Field& part : field.items()) {
    const std::string& type = part["type"].string();
    if (type != "text" && type != "refusal")
      part["type"].fail("must be text: images, audio and files are not supported");
    content.append(std::exchange(separator, "\n")).append(part[type].string());
  }
  return content;
}

Json read_arguments(const Field& field) {
  if (field.json().is_object()) return field.json();
  const std::string text = field.optional_string().value_or("");
  if (text.empty()) return Json::object();
  try {
    return parse_object(text, field.path());
  } catch (const RequestError&) {
    // A call that was cut off stays in the client's history, so refusing it would fail every later request too.
    return {{"invalid_json", text}};
  }
}

Message read_message(const Field& field) {
  Message message{.role = read_role(field["role"]),
                  .content = read_content(field["content"]),
                  .name = field["name"].optional_string(),
                  .reasoning = field["reasoning_content"].optional_string(),
                  .tool_call_id = field["tool_call_id"].optional_string()};
  for (const Field& call : field["tool_calls"].items()) {
    message.tool_calls.push_back({.id = call["id"].optional_string().value_or(""),
                                  .name = call["function"]["name"].string(),
                                  .arguments = read_arguments(call["function"]["arguments"])});
  }
  return message;
}

std::vector<Json> read_tools(const Field& body) {
  refuse_unsupported(body["functions"]);
  const Field choice = body["tool_choice"];
  if (choice.json() == "none") return {};
  if (choice && choice.json() != "auto") choice.fail(R"(is supported only as "auto" or "none")");

  std::vector<Json> tools;
  for (const Field& tool : body["tools"].items()) {
    if (tool["type"].string() != "function") tool["type"].fail(R"(must be "function")");
    if (const Field name = tool["function"]["name"]; name.string().empty()) name.fail("must not be empty");
    tools.push_back(tool.json());
  }
  return tools;
}

Conversation read_conversation(const Field& body) {
  refuse_unsupported(body["continue_final_message"], false);
  Conversation conversation{.tools = read_tools(body),
                            .add_generation_prompt = body["add_generation_prompt"].boolean(true)};
  if (const Field kwargs = body["chat_template_kwargs"]) conversation.template_kwargs = kwargs.object();
  if (body["reasoning_effort"].json() == "none") conversation.template_kwargs["enable_thinking"] = false;

  const Field messages = body["messages"];
  for (const Field& message : messages.items()) conversation.messages.push_back(read_message(message));
  if (conversation.messages.empty()) messages.fail("must hold at least one message");
  return conversation;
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

class ChatDialect final : public OpenAiDialect {
 public:
  ChatDialect(const Field& body, GenerationRequest request, const ServedModel& model)
      : OpenAiDialect(kChatNames, body, std::move(request), model) {}

  void begin_stream(HttpReply& reply) const override {
    for (int index = 0; index < request().choices(); ++index) {
      reply.send_event(serialize(event(index, {{"delta", {{"role", "assistant"}, {"content", nullptr}}}})));
    }
  }

 protected:
  Json text_json(std::string_view text) const override {
    if (!request().stream) return {{"message", {{"role", "assistant"}, {"content", text}}}};
    return {{"delta", text.empty() ? Json::object() : Json{{"content", text}}}};
  }

  Json logprobs_json(std::span<const OutputToken> tokens) const override {
    return {{"content", probabilities_json(tokens, tokenizer(), Scale::kLogarithmic)}};
  }
};

}  // namespace

std::unique_ptr<Dialect> read_chat_completion(const Field& body, const ServedModel& model) {
  GenerationRequest request = read_generation_request(body, model);
  read_logprobs(body, request.generation.sampling);
  const Field messages = body["messages"];
  add_prompt(request, messages.blame([&] { return model.chat.encode(read_conversation(body)); }), messages, model);
  return std::make_unique<ChatDialect>(body, std::move(request), model);
}

Json apply_template(const Field& body, const ChatTemplate& chat) {
  return {{"prompt", body["messages"].blame([&] { return chat.render(read_conversation(body)).text; })}};
}

}  // namespace brasa
