#include "api/openai_dialect.h"

#include <random>
#include <utility>

#include "api/json_text.h"
#include "api/reports.h"

namespace brasa {
namespace {

std::string random_id(std::string_view prefix) {
  std::random_device random;
  return std::format("{}{:08x}{:08x}{:08x}{:08x}", prefix, random(), random(), random(), random());
}

std::string_view finish_reason(const Choice& choice) {
  return choice.finish.outcome.reason == FinishReason::kLimit ? "length" : "stop";
}

}  // namespace

OpenAiDialect::OpenAiDialect(OpenAiNames names, const Field& body, GenerationRequest request, const ServedModel& model)
    : Dialect(std::move(request), model),
      names_(names),
      id_(random_id(names.id_prefix)),
      streams_usage_(body["stream_options"]["include_usage"].boolean(false)) {}

Json OpenAiDialect::whole(std::span<const Choice> choices) const {
  Json reply = envelope(Json::array());
  add_totals(reply, choices);
  for (const Choice& choice : choices) {
    Json& entry = reply["choices"].emplace_back(choice_json(choice.index, text_json(choice.text), choice.tokens));
    entry["finish_reason"] = finish_reason(choice);
  }
  return reply;
}

Json OpenAiDialect::empty_event(int index) const { return event(index, text_json("")); }

Json OpenAiDialect::text_event(int index, const TextEvent& event) const {
  return envelope(Json::array({choice_json(index, text_json(event.text), event.tokens)}));
}

Json OpenAiDialect::finish_event(const Choice& choice) const {
  Json data = empty_event(choice.index);
  data["choices"][0]["finish_reason"] = finish_reason(choice);
  data["timings"] = timings_json(choice.finish.outcome.usage);
  return data;
}

void OpenAiDialect::end_stream(std::span<const Choice> choices, HttpReply& reply) const {
  if (streams_usage_) {
    Json data = envelope(Json::array());
    add_totals(data, choices);
    reply.send_event(serialize(data));
  }
  reply.send_event("[DONE]");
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
  for (const Choice& choice : choices) {
    const Usage& usage = choice.finish.outcome.usage;
    generated += usage.generated_tokens;
    if (choice.index % request().copies != 0) continue;
    prompt += usage.prompt_tokens;
    cached += usage.cached_tokens;
  }
  reply["usage"] = {{"prompt_tokens", prompt},
                    {"completion_tokens", generated},
                    {"total_tokens", prompt + generated},
                    {"prompt_tokens_details", {{"cached_tokens", cached}}}};
  reply["timings"] = timings_json(choices.front().finish.outcome.usage);
}

}  // namespace brasa
