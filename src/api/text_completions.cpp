// OpenAI's text completions.
#include <utility>

#include "api/openai_dialect.h"
#include "api/routes.h"
#include "api/sampling_fields.h"
#include "chat/text_decoder.h"

namespace brasa {
namespace {

constexpr OpenAiNames kTextNames = {
    .id_prefix = "cmpl-", .whole_object = "text_completion", .event_object = "text_completion"};

// These names are the keys of an object, so two pieces of characters must not both become U+FFFD.
std::string token_name(std::string_view piece) {
  if (to_valid_utf8(piece) == piece) return std::string(piece);
  std::string name = "bytes:";
  for (const unsigned char byte : piece) name += std::format("\\x{:02x}", byte);
  return name;
}

class TextDialect final : public OpenAiDialect {
 public:
  TextDialect(const Field& body, GenerationRequest request, const ServedModel& model)
      : OpenAiDialect(kTextNames, body, std::move(request), model) {}

 protected:
  Json answer_json(const Choice& choice) const override { return {{"text", choice.text}}; }
  Json delta_json(const Part& /*part*/, std::string_view text) const override { return {{"text", text}}; }

  Json logprobs_json(std::span<const OutputToken> tokens) const override {
    Json::array_t names;
    Json::array_t logprobs;
    Json::array_t alternatives;
    Json::array_t offsets;
    for (const auto& [sample, offset] : tokens) {
      const std::string name = token_name(tokenizer().piece(sample.token));
      Json top;
      for (const auto& [token, logprob] : sample.top_logprobs) top[token_name(tokenizer().piece(token))] = logprob;
      top[name] = sample.logprob.value_or(0);  // OpenAI lists the sampled token even when it is not among the best
      logprobs.push_back(top[name]);
      names.emplace_back(name);
      alternatives.push_back(std::move(top));
      offsets.emplace_back(offset);
    }
    return {{"tokens", std::move(names)},
            {"token_logprobs", std::move(logprobs)},
            {"top_logprobs", std::move(alternatives)},
            {"text_offset", std::move(offsets)}};
  }
};

}  // namespace

std::unique_ptr<Dialect> read_text_completion(const Field& body, const ServedModel& model, const std::string& scope) {
  GenerationRequest request = read_generation_request(body, model, scope);
  refuse_unsupported(body["echo"], false);
  refuse_unsupported(body["suffix"]);
  if (const Field best_of = body["best_of"]; best_of && best_of.integer(1) > request.copies) {
    best_of.fail("above n is not supported");
  }
  if (const Field count = body["logprobs"]; count && count.json() != false) {
    read_logprob_count(count, request.generation.sampling);
  }
  read_prompts(request, body["prompt"], model);
  return std::make_unique<TextDialect>(body, std::move(request), model);
}

}  // namespace brasa
