// llama-server's own routes: /completion, /tokenize and /detokenize.
#include <algorithm>
#include <ranges>
#include <utility>

#include "api/json_text.h"
#include "api/reports.h"
#include "api/routes.h"
#include "api/sampling_fields.h"
#include "api/token_fields.h"
#include "chat/text_decoder.h"

namespace brasa {
namespace {

constexpr size_t kMaxResponseFields = 64;
constexpr size_t kMaxListedBiases = 1000;  // every choice repeats them

std::string_view stop_type(FinishReason reason) {
  if (reason == FinishReason::kEndToken) return "eos";
  return reason == FinishReason::kStopped ? "word" : "limit";
}

// The value at a path such as "timings/prompt_n", if there is one.
const Json* find_path(const Json& root, std::string_view path) {
  const Json* value = &root;
  for (const auto key : std::views::split(path, '/')) {
    const auto found = value->find(std::string_view(key.begin(), key.end()));
    if (found == value->end()) return nullptr;
    value = &*found;
  }
  return value;
}

// A ban is minus infinity, which JSON writes as null.
Json biases_json(const Generation& generation, const Tokenizer& tokenizer) {
  Json biases = Json::array();
  const auto add = [&](Token token, float bias) {
    if (biases.size() < kMaxListedBiases) biases.push_back({{"bias", bias}, {"token", token}});
  };
  if (generation.ignore_end_tokens) {
    for (const Token token : tokenizer.end_tokens()) add(token, LogitBias::kBan);
  }
  for (const LogitBias& one : generation.sampling.logit_bias) add(one.token, one.bias);
  return biases;
}

class NativeDialect final : public Dialect {
 public:
  NativeDialect(const Field& body, GenerationRequest request, const ServedModel& model)
      : Dialect(std::move(request), model),
        context_(model.engine.context()),
        returns_tokens_(body["return_tokens"].boolean(false)) {
    for (const Field& path : body["response_fields"].items(kMaxResponseFields)) wanted_.push_back(path.string());
  }

  Json whole(std::span<const Choice> choices) const override {
    Json results = Json::array();
    for (const Choice& choice : choices) results.push_back(result(choice, choice.text));
    return results.size() == 1 ? std::move(results[0]) : std::move(results);
  }

  Json empty_event(int index) const override { return part(index, "", {}, -1); }

  Json delta_event(const Choice& choice, const TextEvent& event) const override {
    Json data = part(choice.index, event.text, event.tokens, event.usage.slot);
    add_counts(data, event.usage);
    return data;
  }

  Json finish_event(const Choice& choice) const override { return result(choice, ""); }

 private:
  Json part(int index, std::string_view text, std::span<const OutputToken> tokens, int slot) const {
    Json ids = Json::array();
    if (returns_tokens_ || request().stream) {
      for (const OutputToken& token : tokens) ids.push_back(token.sample.token);
    }
    Json data = {{"index", index}, {"content", text}, {"tokens", std::move(ids)}, {"stop", false}, {"id_slot", slot}};
    if (const SamplingSettings& sampling = request().generation.sampling; sampling.logprobs && !tokens.empty()) {
      data["completion_probabilities"] =
          probabilities_json(tokens, tokenizer(), sampling.post_sampling_probs ? Scale::kLinear : Scale::kLogarithmic);
    }
    return data;
  }

  static void add_counts(Json& data, const Usage& usage) {
    data["tokens_predicted"] = usage.generated_tokens;
    data["tokens_evaluated"] = usage.prompt_tokens;
  }

  // `text` and the choice's tokens are what has not been sent yet.
  Json result(const Choice& choice, std::string_view text) const {
    const auto& [outcome, stop_string, hidden_tokens] = choice.finish;
    const Usage& usage = outcome.usage;
    std::vector<OutputToken> tokens = choice.tokens;
    tokens.insert(tokens.end(), hidden_tokens.begin(), hidden_tokens.end());

    Json data = part(choice.index, text, tokens, usage.slot);
    add_counts(data, usage);
    const bool fills_context = usage.prompt_tokens + usage.generated_tokens >= context_;
    data.update({{"stop", true},
                 {"stop_type", stop_type(outcome.reason)},
                 {"stopping_word", stop_string},
                 {"truncated", outcome.reason == FinishReason::kLimit && fills_context},
                 {"has_new_line", choice.text.find('\n') != std::string::npos},
                 {"model", model_name()},
                 {"prompt", tokenizer().decode(request().prompts[choice.index / request().copies])},
                 {"tokens_cached", usage.processed_tokens + std::max(usage.generated_tokens - 1, 0)},
                 {"generation_settings", settings_json(request(), tokenizer())},
                 {"timings", timings_json(usage)}});
    if (wanted_.empty()) return data;

    Json selected = Json::object();
    for (const std::string& path : wanted_) {
      if (const Json* value = find_path(data, path)) selected[path] = *value;
    }
    return selected;
  }

  int context_;
  bool returns_tokens_;
  std::vector<std::string> wanted_;  // paths into a result; when empty, all of it
};

}  // namespace

std::unique_ptr<Dialect> read_native_completion(const Field& body, const ServedModel& model, const std::string& scope) {
  GenerationRequest request = read_generation_request(body, model, scope);
  read_prompts(request, body["prompt"], model);
  return make_native_dialect(body, std::move(request), model);
}

std::unique_ptr<Dialect> make_native_dialect(const Field& body, GenerationRequest request, const ServedModel& model) {
  return std::make_unique<NativeDialect>(body, std::move(request), model);
}

Json settings_json(const GenerationRequest& request, const Tokenizer& tokenizer) {
  const Generation& generation = request.generation;
  Json settings = sampling_json(generation.sampling);
  settings.update({{"n_predict", generation.max_tokens.value_or(-1)},
                   {"max_tokens", generation.max_tokens.value_or(-1)},
                   {"ignore_eos", generation.ignore_end_tokens},
                   {"logit_bias", biases_json(generation, tokenizer)},
                   {"stop", request.stop_strings},
                   {"stream", request.stream}});
  return settings;
}

Json tokenize(const Field& body, const Tokenizer& tokenizer) {
  const Field content = body["content"];
  std::vector<Token> tokens;
  if (content) tokens = read_tokens(content, tokenizer, body["parse_special"].boolean(true));
  if (body["add_special"].boolean(false)) ensure_bos(tokens, tokenizer);
  // A reply takes far more memory per token than the text does.
  if (tokens.size() > kMaxJsonValues) content.fail(std::format("has more than {} tokens", kMaxJsonValues));
  if (!body["with_pieces"].boolean(false)) return {{"tokens", tokens}};

  Json entries = Json::array();
  for (const Token token : tokens) {
    const std::string_view piece = tokenizer.piece(token);
    entries.push_back({{"id", token}, {"piece", to_valid_utf8(piece) == piece ? Json(piece) : bytes_json(piece)}});
  }
  return {{"tokens", std::move(entries)}};
}

Json detokenize(const Field& body, const Tokenizer& tokenizer) {
  std::vector<Token> tokens;
  for (const Field& item : body["tokens"].items()) tokens.push_back(read_token(item, tokenizer));
  return {{"content", tokenizer.decode(tokens)}};
}

}  // namespace brasa
