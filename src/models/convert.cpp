#include "models/convert.h"

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "models/conversion/conversion.h"
#include "models/conversion/text_metadata.h"
#include "models/family.h"
#include "models/gguf_vocabulary.h"
#include "tokenizer/tokenizer.h"
#include "weights/safetensors.h"

namespace brasa {
namespace {

const Family& family_of(const JsonValue& config) {
  const std::vector<JsonValue> architectures = config["architectures"].items();
  if (architectures.empty()) config["architectures"].refuse("a list that names the model's class");
  return family_of_architecture(architectures.front().text());
}

Conversion apply_rules(const Family& family, const JsonValue& config, std::span<const CheckpointTensor> tensors) {
  Conversion conversion(family.name, config, tensors);
  family.convert(conversion);
  return conversion;
}

// As in transformers, one whole file wins over an index of shards.
std::set<std::string> weight_file_names(const std::filesystem::path& folder) {
  if (exists(folder / "model.safetensors")) return {"model.safetensors"};
  const std::filesystem::path index = folder / "model.safetensors.index.json";
  if (!exists(index)) throw Error("there is no model.safetensors and no model.safetensors.index.json");
  const JsonValue shards = JsonValue::read(index)["weight_map"];
  std::set<std::string> names;
  for (const auto& [tensor, shard] : shards.members()) {
    const std::string& name = shard.text();
    if (name.find_first_of(std::string_view("/\0", 2)) != std::string::npos || !name.ends_with(".safetensors")) {
      shard.refuse("the name of a .safetensors file in the same folder");
    }
    names.insert(name);
  }
  if (names.empty()) shards.refuse("a map from tensors to files");
  return names;
}

void convert(const std::filesystem::path& folder, const std::filesystem::path& output, std::string_view name,
             const Recipe& recipe, const QuantizeOptions& options) {
  if (exists(folder / "adapter_config.json") && !exists(folder / "config.json")) {
    throw Error("this is a LoRA adapter and not a whole model; merge it into its base model first");
  }
  const JsonValue config = JsonValue::read(folder / "config.json");
  const Family& family = family_of(config);

  std::vector<SafetensorsFile> files;
  std::vector<CheckpointTensor> stored;
  for (const std::string& file_name : weight_file_names(folder)) {
    const std::span<const CheckpointTensor> tensors = files.emplace_back(folder / file_name).tensors();
    stored.insert(stored.end(), tensors.begin(), tensors.end());
  }
  const Conversion conversion = apply_rules(family, config, stored);
  const std::vector<Conversion::Planned> plan = conversion.plan();
  Metadata metadata = conversion.metadata();
  metadata.set("general.name", name);
  add_text_metadata(folder, conversion, metadata);

  std::vector<Tensor> renamed;
  std::vector<SourceTensor> sources;
  for (const Conversion::Planned& planned : plan) {
    renamed.push_back(planned.tensor);
    sources.push_back(
        {planned.tensor.name, planned.tensor.shape, [&planned](int64_t first_row, std::span<float> values) {
           read_edited_rows(planned.source, planned.edit, first_row, values);
         }});
  }
  // The checks that loading the result would make. They also show that each edit fits its tensor.
  build_program(metadata, renamed);
  const Tokenizer tokenizer(read_vocabulary(metadata));

  quantize(output, std::move(metadata), sources, recipe, options);
}

}  // namespace

void check_checkpoint_config(const std::filesystem::path& config) {
  const JsonValue settings = JsonValue::read(config);
  apply_rules(family_of(settings), settings, {});
}

void convert_checkpoint(const std::filesystem::path& folder, const std::filesystem::path& output, std::string_view name,
                        const Recipe& recipe, const QuantizeOptions& options) {
  try {
    convert(folder, output, name, recipe, options);
  } catch (const Error& error) {
    throw Error("cannot convert {}: {}", folder.string(), error.what());
  }
}

}  // namespace brasa
