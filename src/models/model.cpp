#include "models/model.h"

#include "models/family.h"
#include "models/gguf_vocabulary.h"
#include "models/hyperparameters.h"
#include "models/rope.h"

namespace brasa {

Model::Model(const std::filesystem::path& path, std::span<const MetadataEdit> edits)
    : file_(path), metadata_(file_.metadata()) {
  try {
    for (const MetadataEdit& edit : edits) edit(metadata_);
    if (const auto type = metadata().get<std::string_view>("general.type", "model"); type != "model") {
      throw Error("general.type is {}: this file is not a language model", type);
    }
    program_ = build_program(metadata(), file_.tensors());
    name_ = metadata().get<std::string>("general.name", path.stem().string());
    context_length_ = scaled_context(Hyperparameters(metadata()));
  } catch (const Error& error) {
    throw Error("{}: {}", path.string(), error.what());
  }
}

std::string_view Model::family() const { return Hyperparameters(metadata()).family(); }

int64_t Model::parameter_count() const {
  int64_t count = 0;
  for (const Tensor& tensor : file_.tensors()) count += tensor.rows() * tensor.columns();
  return count;
}

Vocabulary Model::vocabulary() const { return read_vocabulary(metadata()); }

std::optional<std::string> Model::chat_template() const {
  return metadata().find<std::string>("tokenizer.chat_template");
}

std::optional<std::string> Model::tool_use_template() const {
  return metadata().find<std::string>("tokenizer.chat_template.tool_use");
}

}  // namespace brasa
