// The replies of Anthropic's Messages API.
#include <utility>

#include "api/conversation_fields.h"
#include "api/messages_request.h"
#include "api/routes.h"

namespace brasa {
namespace {

using Kind = Part::Kind;

// Clients add the two kinds of input to learn how full the context is.
Json usage_json(const Choice& choice) {
  const Usage& usage = choice.usage;
  return {{"input_tokens", usage.prompt_tokens - usage.cached_tokens},
          {"cache_read_input_tokens", usage.cached_tokens},
          {"cache_creation_input_tokens", 0},
          {"output_tokens", usage.generated_tokens},
          {"output_tokens_details", {{"thinking_tokens", choice.reasoning_tokens}}}};
}

Json block_event(std::string_view type, const Choice& choice) {
  return {{"type", type}, {"index", choice.parts.size() - 1}};
}

Json block_delta(const Choice& choice, std::string_view type, std::string_view key, std::string_view text) {
  Json event = block_event("content_block_delta", choice);
  event["delta"] = {{"type", type}, {key, text}};
  return event;
}

class MessagesDialect final : public Dialect {
 public:
  MessagesDialect(const Field& body, GenerationRequest request, const ServedModel& model)
      : Dialect(std::move(request), model),
        model_id_(body["model"].optional_string().value_or(model_name())),
        context_(model.engine.context()),
        hides_thinking_(body["thinking"]["display"].json() == "omitted") {}

  Api api() const override { return Api::kMessages; }

  Json whole(std::span<const Choice> choices) const override {
    const Choice& choice = choices.front();
    Json message = empty_message(choice);
    for (const Part& part : choice.parts) message["content"].push_back(block_json(part));
    message.update(stop_json(choice));
    return message;
  }

  Json empty_event(int /*index*/) const override { return {{"type", "ping"}}; }

  // Some clients read the input's size only here, and the cache's share of it is not known any sooner.
  void begin_choice(const Choice& choice, EventWriter& writer) const override {
    writer.send({{"type", "message_start"}, {"message", empty_message(choice)}});
  }

  void begin_part(const Choice& choice, EventWriter& writer) const override {
    Json event = block_event("content_block_start", choice);
    event["content_block"] = block_json(choice.parts.back());
    writer.send(std::move(event));
  }

  Json delta_event(const Choice& choice, const TextEvent& delta) const override {
    const Kind kind = choice.parts.back().kind;
    if (kind == Kind::kText) return block_delta(choice, "text_delta", "text", delta.text);
    if (kind == Kind::kCall) return block_delta(choice, "input_json_delta", "partial_json", delta.text);
    return hides_thinking_ ? Json() : block_delta(choice, "thinking_delta", "thinking", delta.text);
  }

  void end_part(const Choice& choice, EventWriter& writer) const override {
    if (const Part& part = choice.parts.back(); part.kind == Kind::kReasoning) {
      writer.send(block_delta(choice, "signature_delta", "signature", signature(part)));
    }
    writer.send(block_event("content_block_stop", choice));
  }

  Json finish_event(const Choice& choice) const override {
    return {{"type", "message_delta"}, {"delta", stop_json(choice)}, {"usage", usage_json(choice)}};
  }

  void end_stream(std::span<const Choice> /*choices*/, EventWriter& writer) const override {
    writer.send({{"type", "message_stop"}});
  }

 private:
  Json empty_message(const Choice& choice) const {
    return {{"id", id_},
            {"type", "message"},
            {"role", "assistant"},
            {"model", model_id_},
            {"content", Json::array()},
            {"stop_reason", nullptr},
            {"stop_sequence", nullptr},
            {"usage", usage_json(choice)}};
  }

  // Hidden thinking comes back in its signature, so that the next prompt still holds it.
  std::string signature(const Part& part) const {
    if (part.status == Part::Status::kOpen) return {};
    return pack_reasoning(hides_thinking_ ? std::string_view(part.text) : "");
  }

  Json block_json(const Part& part) const {
    if (part.kind == Kind::kText) return {{"type", "text"}, {"text", part.text}};
    if (part.kind == Kind::kReasoning) {
      return {{"type", "thinking"}, {"thinking", hides_thinking_ ? "" : part.text}, {"signature", signature(part)}};
    }
    return {
        {"type", "tool_use"}, {"id", part.call.id}, {"name", part.call.name}, {"input", parse_arguments(part.text)}};
  }

  std::string_view stop_reason(const Choice& choice) const {
    if (choice.is_cut_off()) {
      const bool fills_context = choice.usage.prompt_tokens + choice.usage.generated_tokens >= context_;
      return fills_context ? "model_context_window_exceeded" : "max_tokens";
    }
    if (choice.has_calls()) return "tool_use";
    return choice.finish.outcome.reason == FinishReason::kStopped ? "stop_sequence" : "end_turn";
  }

  Json stop_json(const Choice& choice) const {
    const std::string_view reason = stop_reason(choice);
    return {{"stop_reason", reason},
            {"stop_sequence", reason == "stop_sequence" ? Json(choice.finish.stop_string) : Json()}};
  }

  std::string id_ = "msg_" + random_id();
  std::string model_id_;
  int context_;
  bool hides_thinking_;
};

}  // namespace

std::unique_ptr<Dialect> read_message_creation(const Field& body, const ServedModel& model, const std::string& scope) {
  GenerationRequest request =
      read_messages_request(body, scope).prepare(model, {.stop = "stop_sequences", .has_choices = false});
  return std::make_unique<MessagesDialect>(body, std::move(request), model);
}

Json count_message_tokens(const Field& body, const ServedModel& model, const std::string& scope) {
  return {{"input_tokens", read_messages_request(body, scope).count_tokens(model.chat)}};
}

}  // namespace brasa
