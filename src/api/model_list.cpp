// The model list, in OpenAI's form under `data` and Ollama's under `models`.
#include <ctime>

#include "api/routes.h"

namespace brasa {

Json list_models(const ServedModel& model) {
  constexpr int kBytePairEncoding = 2;  // llama.cpp's number for this kind of vocabulary
  const std::string& name = model.aliases.front();
  const Json meta = {{"vocab_type", kBytePairEncoding},      {"n_vocab", model.tokenizer.size()},
                     {"n_ctx", model.engine.context()},      {"n_ctx_train", model.facts.training_context},
                     {"n_embd", model.facts.embedding_size}, {"n_params", model.facts.parameters},
                     {"size", model.facts.weight_bytes},     {"ftype", model.facts.file_type}};
  const Json openai = {{"id", name},          {"object", "model"},        {"created", std::time(nullptr)},
                       {"owned_by", "brasa"}, {"aliases", model.aliases}, {"tags", Json::array()},
                       {"meta", meta}};
  const Json ollama = {{"name", name},
                       {"model", name},
                       {"capabilities", Json::array({"completion"})},
                       {"details", {{"format", "gguf"}, {"quantization_level", model.facts.file_type}}}};
  return {{"object", "list"}, {"data", Json::array({openai})}, {"models", Json::array({ollama})}};
}

}  // namespace brasa
