// The replies of OpenAI's Responses API.
#include <algorithm>
#include <ctime>
#include <utility>

#include "api/conversation_fields.h"
#include "api/reports.h"
#include "api/responses_request.h"
#include "api/routes.h"

namespace brasa {
namespace {

using Kind = Part::Kind;
using ToolKind = ResponsesTools::Kind;

// A response repeats these fields of its request, or their defaults.
Json repeated_fields(const Field& body, std::string_view model_name) {
  Json fields = {{"model", model_name},
                 {"instructions", nullptr},
                 {"max_output_tokens", nullptr},
                 {"metadata", Json::object()},
                 {"parallel_tool_calls", true},
                 {"reasoning", nullptr},
                 {"temperature", nullptr},
                 {"text", {{"format", {{"type", "text"}}}}},
                 {"tool_choice", "auto"},
                 {"tools", Json::array()},
                 {"top_p", nullptr}};
  for (auto& [name, value] : fields.get_ref<Json::object_t&>()) {
    if (const Field field = body[name]) value = field.json();
  }
  return fields;
}

bool includes(const Field& body, std::string_view name) {
  return std::ranges::any_of(body["include"].items(), [&](const Field& item) { return item.string() == name; });
}

std::string_view status_name(Part::Status status) {
  if (status == Part::Status::kOpen) return "in_progress";
  return status == Part::Status::kComplete ? "completed" : "incomplete";
}

Json content_json(const Part& part) {
  if (part.kind == Kind::kReasoning) return {{"type", "reasoning_text"}, {"text", part.text}};
  return {{"type", "output_text"}, {"text", part.text}, {"annotations", Json::array()}, {"logprobs", Json::array()}};
}

// A call that is not as the model was told goes to the client as it is, which then tells the model.
std::string custom_input(const Part& part) {
  const Json arguments = parse_arguments(part.text);
  const auto input = arguments.find(ResponsesTools::kCustomInput);
  return input != arguments.end() && input->is_string() ? input->get<std::string>() : part.text;
}

Json usage_json(const Choice& choice) {
  const Usage& usage = choice.usage;
  return {{"input_tokens", usage.prompt_tokens},
          {"input_tokens_details", {{"cached_tokens", usage.cached_tokens}, {"cache_write_tokens", 0}}},
          {"output_tokens", usage.generated_tokens},
          {"output_tokens_details", {{"reasoning_tokens", choice.reasoning_tokens}}},
          {"total_tokens", usage.prompt_tokens + usage.generated_tokens}};
}

class ResponsesDialect final : public Dialect {
 public:
  ResponsesDialect(const Field& body, GenerationRequest request, ResponsesTools tools, const ServedModel& model)
      : Dialect(std::move(request), model),
        tools_(std::move(tools)),
        repeated_(repeated_fields(body, model_name())),
        packs_reasoning_(includes(body, "reasoning.encrypted_content")) {}

  Api api() const override { return Api::kResponses; }

  Json whole(std::span<const Choice> choices) const override {
    Json response = finished(choices.front());
    response["timings"] = timings_json(choices.front().usage);
    return response;
  }

  // As a heartbeat it is a copy of the stream's second event, number included.
  Json empty_event(int /*index*/) const override {
    return {{"type", "response.in_progress"}, {"response", snapshot("in_progress", {})}, {"sequence_number", 1}};
  }

  void begin_stream(EventWriter& writer) const override {
    writer.send({{"type", "response.created"}, {"response", snapshot("in_progress", {})}});
    writer.send(empty_event(0));
  }

  void begin_part(const Choice& choice, EventWriter& writer) const override {
    writer.send(item_event("added", choice));
    const Part& part = choice.parts.back();
    if (part.kind != Kind::kCall) writer.send(part_event("content_part.added", choice, "part", content_json(part)));
  }

  Json delta_event(const Choice& choice, const TextEvent& delta) const override {
    const Part& part = choice.parts.back();
    if (part.kind == Kind::kText) return part_event("output_text.delta", choice, "delta", delta.text);
    if (part.kind == Kind::kReasoning) return part_event("reasoning_text.delta", choice, "delta", delta.text);
    // The other tools' input is known only once the arguments are whole.
    if (tools_.find(part.call.name).kind != ToolKind::kFunction) return nullptr;
    return part_event("function_call_arguments.delta", choice, "delta", delta.text);
  }

  void end_part(const Choice& choice, EventWriter& writer) const override {
    const Part& part = choice.parts.back();
    if (part.kind != Kind::kCall) {
      const bool is_text = part.kind == Kind::kText;
      writer.send(part_event(is_text ? "output_text.done" : "reasoning_text.done", choice, "text", part.text));
      writer.send(part_event("content_part.done", choice, "part", content_json(part)));
    } else if (const ToolKind kind = tools_.find(part.call.name).kind; kind == ToolKind::kFunction) {
      writer.send(part_event("function_call_arguments.done", choice, "arguments", part.text));
    } else if (kind == ToolKind::kCustom) {
      const std::string input = custom_input(part);
      writer.send(part_event("custom_tool_call_input.delta", choice, "delta", input));
      writer.send(part_event("custom_tool_call_input.done", choice, "input", input));
    }
    writer.send(item_event("done", choice));
  }

  Json finish_event(const Choice& choice) const override {
    return {{"type", choice.is_cut_off() ? "response.incomplete" : "response.completed"},
            {"response", finished(choice)},
            {"timings", timings_json(choice.usage)}};
  }

  Json failure_event(const Choice& choice, const Json& error) const override {
    Json response = snapshot("failed", choice.parts);
    response["error"] = {{"code", "server_error"}, {"message", error.at("error").at("message")}};
    return {{"type", "response.failed"}, {"response", std::move(response)}};
  }

 private:
  Json snapshot(std::string_view status, std::span<const Part> parts) const {
    Json output = Json::array();
    for (const Part& part : parts) output.push_back(item_json(part, output.size()));
    Json response = {
        {"id", "resp_" + id_}, {"object", "response"},          {"created_at", created_}, {"status", status},
        {"error", nullptr},    {"incomplete_details", nullptr}, {"store", false},         {"output", std::move(output)},
        {"usage", nullptr}};
    response.update(repeated_);
    return response;
  }

  Json finished(const Choice& choice) const {
    Json response = snapshot(choice.is_cut_off() ? "incomplete" : "completed", choice.parts);
    response["usage"] = usage_json(choice);
    if (choice.is_cut_off()) {
      response["incomplete_details"] = {{"reason", "max_output_tokens"}};
    } else {
      response["completed_at"] = std::time(nullptr);
    }
    return response;
  }

  std::string item_id(const Part& part, size_t index) const {
    std::string_view prefix = part.kind == Kind::kText ? "msg" : "rs";
    if (part.kind == Kind::kCall) {
      constexpr std::array<std::string_view, 3> kPrefixes = {"fc", "ctc", "tsc"};  // in the order of ToolKind
      prefix = kPrefixes[static_cast<size_t>(tools_.find(part.call.name).kind)];
    }
    return std::format("{}_{}{:x}", prefix, id_, index);
  }

  Json call_json(const Part& part) const {
    const ResponsesTools::Tool tool = tools_.find(part.call.name);
    Json call = {{"call_id", part.call.id}};
    if (tool.kind == ToolKind::kSearch) {
      call.update({{"type", "tool_search_call"}, {"execution", "client"}, {"arguments", parse_arguments(part.text)}});
    } else if (tool.kind == ToolKind::kCustom) {
      call.update({{"type", "custom_tool_call"}, {"name", tool.name}, {"input", custom_input(part)}});
    } else {
      call.update({{"type", "function_call"}, {"name", tool.name}, {"arguments", part.text}});
    }
    if (!tool.name_space.empty()) call["namespace"] = tool.name_space;
    return call;
  }

  Json item_json(const Part& part, size_t index) const {
    Json item = {{"id", item_id(part, index)}, {"status", status_name(part.status)}};
    if (part.kind == Kind::kCall) {
      item.update(call_json(part));
      return item;
    }
    item["content"] = part.text.empty() ? Json::array() : Json::array({content_json(part)});
    if (part.kind == Kind::kText) {
      item.update({{"type", "message"}, {"role", "assistant"}});
    } else {
      item.update({{"type", "reasoning"}, {"summary", Json::array()}});
      if (packs_reasoning_) item["encrypted_content"] = pack_reasoning(part.text);
    }
    return item;
  }

  Json item_event(std::string_view stage, const Choice& choice) const {
    const size_t index = choice.parts.size() - 1;
    return {{"type", std::format("response.output_item.{}", stage)},
            {"output_index", index},
            {"item", item_json(choice.parts.back(), index)}};
  }

  Json part_event(std::string_view type, const Choice& choice, std::string_view key, Json value) const {
    const Part& part = choice.parts.back();
    const size_t index = choice.parts.size() - 1;
    Json event = {{"type", std::format("response.{}", type)},
                  {"item_id", item_id(part, index)},
                  {"output_index", index},
                  {key, std::move(value)}};
    if (part.kind != Kind::kCall) event["content_index"] = 0;
    if (type.starts_with("output_text")) event["logprobs"] = Json::array();
    return event;
  }

  ResponsesTools tools_;
  Json repeated_;
  bool packs_reasoning_;
  std::string id_ = random_id();
  std::time_t created_ = std::time(nullptr);
};

}  // namespace

std::unique_ptr<Dialect> read_response_creation(const Field& body, const ServedModel& model, const std::string& scope) {
  if (includes(body, "message.output_text.logprobs")) body["include"].fail("cannot ask for log-probabilities");
  ResponsesTools tools;
  GenerationRequest request =
      read_responses_request(body, tools, scope).prepare(model, {.limit = "max_output_tokens", .has_choices = false});
  return std::make_unique<ResponsesDialect>(body, std::move(request), std::move(tools), model);
}

Json count_response_tokens(const Field& body, const ServedModel& model, const std::string& scope) {
  ResponsesTools tools;
  return input_tokens_json(read_responses_request(body, tools, scope).count_tokens(model.chat));
}

}  // namespace brasa
