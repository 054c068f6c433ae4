// The model list, in OpenAI's and Anthropic's form under `data` and Ollama's under `models`.
#include <chrono>

#include "api/routes.h"

namespace brasa {

Json describe_model(const ServedModel& model, std::string_view id) {
  constexpr int kBytePairEncoding = 2;  // llama.cpp's number for this kind of vocabulary
  static const auto created = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  const Json meta = {{"vocab_type", kBytePairEncoding},      {"n_vocab", model.tokenizer.size()},
                     {"n_ctx", model.engine.context()},      {"n_ctx_train", model.facts.training_context},
                     {"n_embd", model.facts.embedding_size}, {"n_params", model.facts.parameters},
                     {"size", model.facts.weight_bytes},     {"ftype", model.facts.file_type}};
  return {{"id", id},
          {"object", "model"},
          {"type", "model"},
          {"display_name", model.aliases.front()},
          {"created", created.time_since_epoch().count()},
          {"created_at", std::format("{:%FT%TZ}", created)},
          {"owned_by", "brasa"},
          {"aliases", model.aliases},
          {"tags", model.native.tags},
          {"meta", meta}};
}

Json list_models(const ServedModel& model) {
  const std::string& name = model.aliases.front();
  const Json ollama = {{"name", name},
                       {"model", name},
                       {"capabilities", Json::array({"completion"})},
                       {"details", {{"format", "gguf"}, {"quantization_level", model.facts.file_type}}}};
  return {{"object", "list"},  {"data", Json::array({describe_model(model, name)})},
          {"has_more", false}, {"first_id", name},
          {"last_id", name},   {"models", Json::array({ollama})}};
}

}  // namespace brasa
