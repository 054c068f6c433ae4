#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "models/conversion/edit.h"
#include "models/conversion/json_value.h"
#include "weights/metadata.h"
#include "weights/tensor.h"

namespace brasa {

// A checkpoint on its way to GGUF: the words in which a family states its rules. The rules only plan, and read no
// weights. They take the tensors that are there; building the program from the plan then finds the missing ones.
class Conversion {
 public:
  // Writes the hyperparameters that all families share. `config` is config.json. `tensors` must outlive the plan.
  Conversion(std::string_view family, JsonValue config, std::span<const CheckpointTensor> tensors);

  // From config.json, or from its text_config in a model that also sees.
  JsonValue setting(std::string_view key) const;
  // From rope_parameters, or where transformers kept it before version 5: in rope_scaling, or beside it.
  JsonValue rope_setting(std::string_view key) const;
  std::string rope_type() const;
  double rope_base() const { return rope_setting("rope_theta").positive(10000); }
  int vocabulary_size() const { return vocabulary_size_; }
  int head_size() const { return head_size_; }
  int layers() const { return layers_; }
  int blocks() const { return static_cast<int>(block_prefixes_.size()); }  // the layers, then those added

  // Keys are relative to the family's name.
  template <class T>
  void set(std::string_view key, const T& value) {
    metadata_.set(std::format("{}.{}", family_, key), value);
  }
  void set_count(std::string_view key, uint32_t count) { set(key, count); }
  // Throws an Error for a rope_type() that GGUF's keys cannot express.
  void describe_rope_scaling();
  // For a family that turns only a share of each head: partial_rotary_factor, or else `usual_share`.
  void describe_partial_rope(double usual_share);
  // The numbers of experts, and the width of each from the setting of that name.
  void describe_experts(std::string_view width_setting);

  // A checkpoint's names lack their leading "model." and "language_model.".
  bool has_tensors(std::string_view prefix) const;
  void skip_tensors(std::string_view prefix);
  // Makes the tensors under `prefix` a further block, and returns its number.
  int add_layer(std::string prefix);
  // Renames `source`, `source`.weight and `source`.bias, unless an earlier rule has taken them.
  void take(const std::string& source, const std::string& target, const Edit& edit = {});
  // The same in every block, with names relative to it.
  void take_from_layers(std::string_view source, std::string_view target, const Edit& edit = {});
  // The embedding, attention, feed-forward, norm and output tensors, which most families name alike.
  void take_decoder();
  // In every block, after describe_experts: `module`.gate is the router, and `module`.experts holds the experts, either
  // one by one with their matrices under these names, or stacked as gate_up_proj and down_proj.
  struct ExpertNames {
    std::string_view gate = "gate_proj";
    std::string_view up = "up_proj";
    std::string_view down = "down_proj";
  };
  void take_experts(std::string_view module, const ExpertNames& names);
  // A tensor that the checkpoint lacks.
  void add_tensor(std::string name, std::vector<float> values);

  struct Planned {
    Tensor tensor;  // its GGUF name and shape; only an added tensor has data
    Source source;
    Edit edit;
  };
  // Block by block. Throws an Error that names a tensor that no rule took.
  std::vector<Planned> plan() const;
  const Metadata& metadata() const { return metadata_; }

 private:
  void describe_decoder();
  void apply_block_scales(std::span<const CheckpointTensor> tensors);
  std::optional<Source> extract(const std::string& name);
  std::optional<Source> extract_stack(const std::string& prefix, std::string_view matrix);
  Tensor& put(std::string name, Source source, const Edit& edit = {});

  std::string family_;
  JsonValue config_;
  Metadata metadata_;
  int layers_ = 0;
  int head_size_ = 0;
  int vocabulary_size_ = 0;
  int experts_ = 0;
  std::vector<std::string> block_prefixes_;
  std::map<std::string, Source, std::less<>> remaining_;
  std::multimap<int, Planned> planned_;  // by block, with -1 for the tensors outside the blocks
  std::deque<std::vector<float>> added_values_;
};

}  // namespace brasa
