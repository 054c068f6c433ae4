#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "ops/program.h"
#include "tokenizer/vocabulary.h"
#include "weights/gguf.h"

namespace brasa {

// A change to a file's metadata that the user asked for, such as --override-kv.
using MetadataEdit = std::function<void(Metadata& metadata)>;

// A GGUF file and the forward pass that it describes. The program's weights are views of the mapped file, which last
// as long as the Model does; moving it keeps them valid.
class Model {
 public:
  // Applies the edits in order, then checks every hyperparameter and tensor, without reading the matrices. Throws an
  // Error that names the path.
  explicit Model(const std::filesystem::path& path, std::span<const MetadataEdit> edits = {});

  const ops::Program& program() const { return program_; }
  const Metadata& metadata() const { return metadata_; }  // as edited
  const GgufFile& file() const { return file_; }

  std::string_view family() const;                        // "llama", "qwen35", ...
  const std::string& name() const { return name_; }       // general.name, or else the file's stem
  int context_length() const { return context_length_; }  // with its RoPE scaling
  int64_t parameter_count() const;                        // of the whole file, its MTP block included

  // Decoded at each call, so that its megabytes of strings do not stay in memory beside the tokenizer's tables.
  Vocabulary vocabulary() const;
  std::optional<std::string> chat_template() const;
  // The variant for requests with tools, which few files have.
  std::optional<std::string> tool_use_template() const;

 private:
  GgufFile file_;
  Metadata metadata_;
  ops::Program program_;
  std::string name_;
  int context_length_ = 0;
};

}  // namespace brasa
