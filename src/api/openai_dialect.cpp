#include "api/openai_dialect.h"

#include <utility>

#include "api/reports.h"

namespace brasa {
namespace {

std::string_view finish_reason(const Choice& choice) {
  if (choice.is_cut_off()) return "length";
  return choice.has_calls() ? "tool_calls" : "stop";
}

}  // namespace

OpenAiDialect::OpenAiDialect(OpenAiNames names, const Field& body, GenerationRequest request, const ServedModel& model)
    : Dialect(std::move(request), model),
      names_(names),
      id_(std::string(names.id_prefix) + random_id()),
      streams_usage_(body["stream_options"]["include_usage"].boolean(false)) {}

Json OpenAiDialect::whole(std::span<const Choice> choices) const {
  Json reply = envelope(Json::array());
  add_totals(reply, choices);
  for (const Choice& choice : choices) {
    Json& entry = reply["choices"].emplace_back(choice_json(choice.index, answer_json(choice), choice.tokens));
    entry["finish_reason"] = finish_reason(choice);
  }
  return reply;
}

Json OpenAiDialect::empty_event(int index) const { return event(index, delta_json({}, "")); }

Json OpenAiDialect::delta_event(const Choice& choice, const TextEvent& delta) const {
  return envelope(Json::array({choice_json(choice.index, delta_json(choice.parts.back(), delta.text), delta.tokens)}));
}

Json OpenAiDialect::finish_event(const Choice& choice) const {
  Json data = empty_event(choice.index);
  data["choices"][0]["finish_reason"] = finish_reason(choice);
  data["timings"] = timings_json(choice.usage);
  return data;
}

void OpenAiDialect::end_stream(std::span<const Choice> choices, EventWriter& writer) const {
  if (streams_usage_) {
    Json data = envelope(Json::array());
    add_totals(data, choices);
    writer.send(std::move(data));
  }
  writer.send_done();
}

Json OpenAiDialect::event(int index, Json text) const {
  return envelope(Json::array({choice_json(index, std::move(text), {})}));
}

Json OpenAiDialect::envelope(Json choices) const {
  return {{"id", id_},
          {"object", request().stream ? names_.event_object : names_.whole_object},
          {"created", created_},
          {"model", model_name()},
          {"system_fingerprint", "brasa-" BRASA_VERSION},
          {"choices", std::move(choices)}};
}

Json OpenAiDialect::choice_json(int index, Json text, std::span<const OutputToken> tokens) const {
  const bool has_logprobs = request().generation.sampling.logprobs && !(request().stream && tokens.empty());
  Json choice = std::move(text);
  choice["index"] = index;
  choice["finish_reason"] = nullptr;
  choice["logprobs"] = has_logprobs ? logprobs_json(tokens) : Json();
  return choice;
}

// A prompt counts once, however many choices continue it.
void OpenAiDialect::add_totals(Json& reply, std::span<const Choice> choices) const {
  int64_t prompt = 0;
  int64_t cached = 0;
  int64_t generated = 0;
  int64_t reasoning = 0;
  for (const Choice& choice : choices) {
    const Usage& usage = choice.usage;
    generated += usage.generated_tokens;
    reasoning += choice.reasoning_tokens;
    if (choice.index % request().copies != 0) continue;
    prompt += usage.prompt_tokens;
    cached += usage.cached_tokens;
  }
  reply["usage"] = {{"prompt_tokens", prompt},
                    {"completion_tokens", generated},
                    {"total_tokens", prompt + generated},
                    {"prompt_tokens_details", {{"cached_tokens", cached}}},
                    {"completion_tokens_details", {{"reasoning_tokens", reasoning}}}};
  reply["timings"] = timings_json(choices.front().usage);
}

}  // namespace brasa
