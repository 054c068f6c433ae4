#include "models/conversion/conversion.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "models/hyperparameters.h"
#include "models/program_builder.h"
#include "models/rope.h"

namespace brasa {
namespace {

std::string_view without_wrappers(std::string_view name) {
  for (const std::string_view wrapper : {"model.", "language_model.", "model."}) {
    if (name.starts_with(wrapper)) name.remove_prefix(wrapper.size());
  }
  return name;
}

// 3 for "blk.3.attn_q", and -1 for a name outside the blocks.
int block_of(std::string_view name) {
  int block = -1;
  if (name.starts_with("blk.")) std::from_chars(name.data() + 4, name.data() + name.size(), block);
  return block;
}

}  // namespace

Conversion::Conversion(std::string_view family, JsonValue config, std::span<const Tensor> tensors)
    : family_(family), config_(std::move(config)) {
  for (const Tensor& tensor : tensors) {
    // Some checkpoints saved the frequencies, which follow from the settings.
    if (tensor.name.ends_with(".rotary_emb.inv_freq")) continue;
    if (!remaining_.emplace(without_wrappers(tensor.name), tensor).second) {
      throw Error("tensor {} is given twice", tensor.name);
    }
  }
  metadata_.set("general.architecture", family_);
  metadata_.set("general.type", "model");
  describe_decoder();
}

JsonValue Conversion::setting(std::string_view key) const {
  const JsonValue text_config = config_["text_config"];
  return text_config ? text_config[key].or_else(config_[key]) : config_[key];
}

JsonValue Conversion::rope_setting(std::string_view key) const {
  return setting("rope_scaling")[key].or_else(setting("rope_parameters")[key]).or_else(setting(key));
}

std::string Conversion::rope_type() const {
  for (const char* section : {"rope_scaling", "rope_parameters"}) {
    if (const JsonValue type = setting(section)["rope_type"].or_else(setting(section)["type"])) return type.text();
  }
  return "default";
}

void Conversion::describe_decoder() {
  layers_ = setting("num_hidden_layers").count(kMaxLayers);
  for (int layer = 0; layer < layers_; ++layer) add_layer(std::format("layers.{}.", layer));
  vocabulary_size_ = setting("vocab_size").count(kMaxWidth);
  const int width = setting("hidden_size").count(kMaxWidth);
  const int heads = setting("num_attention_heads").count(kMaxHeads);
  head_size_ = setting("head_dim").count(kMaxHeadSize, std::min(width / heads, kMaxHeadSize));

  set_count("context_length", setting("max_position_embeddings").count(kMaxContext));
  set_count("embedding_length", width);
  set_count("feed_forward_length", setting("intermediate_size").count(kMaxWidth));
  set_count("attention.head_count", heads);
  set_count("attention.head_count_kv", setting("num_key_value_heads").count(kMaxHeads, heads));
  set_count("attention.key_length", head_size_);
  set_count("attention.value_length", head_size_);
  set<float>("attention.layer_norm_rms_epsilon", setting("rms_norm_eps").positive(1e-6));
  set<float>("rope.freq_base", rope_base());

  if (const JsonValue activation = setting("hidden_act"); activation && activation.text() != "silu") {
    activation.refuse("silu");
  }
  if (!setting("is_causal").flag(true)) setting("is_causal").refuse("true in a model that generates text");
  if (setting("use_sliding_window").flag(false) && setting("sliding_window") &&
      (!setting("max_window_layers") || setting("max_window_layers").number() < layers_)) {
    setting("use_sliding_window").refuse("false: sliding-window attention is not supported");
  }
}

void Conversion::describe_rope_scaling() {
  // Dynamic scaling sets in only past the trained context.
  const std::string type = rope_type();
  if (type == "default" || type == "dynamic") return;
  if (type != "linear" && type != "yarn") throw Error("RoPE scaling of type {} is not supported in {}", type, family_);
  const double factor = rope_setting("factor").positive();
  set("rope.scaling.type", type);
  set<float>("rope.scaling.factor", factor);
  if (type != "yarn") return;

  const JsonValue context =
      rope_setting("original_max_position_embeddings").or_else(setting("max_position_embeddings"));
  set_count("rope.scaling.original_context_length", context.count(kMaxContext));
  for (const char* beta : {"beta_fast", "beta_slow"}) {
    if (rope_setting(beta)) set<float>(std::format("rope.scaling.yarn_{}", beta), rope_setting(beta).positive());
  }
  // transformers' attention_factor replaces YaRN's magnitude, and GGUF's multiplies it.
  if (const JsonValue magnitude = rope_setting("attention_factor")) {
    set<float>("rope.scaling.attn_factor", magnitude.positive() / yarn_magnitude(factor));
  }
  if (rope_setting("mscale_all_dim")) rope_setting("mscale_all_dim").refuse("absent: it is not supported");
  if (!rope_setting("truncate").flag(true)) rope_setting("truncate").refuse("true: nothing else is supported");
}

bool Conversion::has_tensors(std::string_view prefix) const {
  const auto first = remaining_.lower_bound(prefix);
  return first != remaining_.end() && first->first.starts_with(prefix);
}

void Conversion::skip_tensors(std::string_view prefix) {
  std::erase_if(remaining_, [prefix](const auto& entry) { return entry.first.starts_with(prefix); });
}

int Conversion::add_layer(std::string prefix) {
  block_prefixes_.push_back(std::move(prefix));
  set_count("block_count", blocks());
  return blocks() - 1;
}

void Conversion::take(const std::string& source, const std::string& target, const Edit& edit) {
  for (const char* suffix : {"", ".weight", ".bias"}) {
    auto found = remaining_.extract(source + suffix);
    if (!found) continue;
    Tensor& tensor = found.mapped();
    tensor.name = target + suffix;
    // A depthwise convolution has one input for each channel, which GGUF leaves out of the shape.
    if (tensor.shape.size() == 3 && tensor.shape[1] == 1) tensor.shape.erase(tensor.shape.begin() + 1);
    planned_.emplace(block_of(target), Planned{.tensor = std::move(tensor), .edit = edit});
  }
}

void Conversion::take_from_layers(std::string_view source, std::string_view target, const Edit& edit) {
  for (int block = 0; block < blocks(); ++block) {
    take(block_prefixes_[block] + std::string(source), in_block(block, target), edit);
  }
}

void Conversion::take_decoder() {
  const bool is_tied = setting("tie_word_embeddings").flag(false) || config_["tie_word_embeddings"].flag(false);
  if (!is_tied && has_tensors("embed_tokens.") && !has_tensors("lm_head.")) {
    throw Error("tensor lm_head.weight is missing, and tie_word_embeddings is not set");
  }
  take("embed_tokens", "token_embd");
  take_from_layers("input_layernorm", "attn_norm");
  take_from_layers("self_attn.q_proj", "attn_q");
  take_from_layers("self_attn.k_proj", "attn_k");
  take_from_layers("self_attn.v_proj", "attn_v");
  take_from_layers("self_attn.o_proj", "attn_output");
  take_from_layers("post_attention_layernorm", "ffn_norm");
  take_from_layers("mlp.gate_proj", "ffn_gate");
  take_from_layers("mlp.up_proj", "ffn_up");
  take_from_layers("mlp.down_proj", "ffn_down");
  take("norm", "output_norm");
  take("lm_head", "output");
}

void Conversion::add_tensor(std::string name, std::vector<float> values) {
  const std::span<const float> kept = added_values_.emplace_back(std::move(values));
  const int block = block_of(name);
  planned_.emplace(block, Planned{.tensor = {.name = std::move(name),
                                             .type = WeightType::kF32,
                                             .shape = {std::ssize(kept)},
                                             .data = std::as_bytes(kept)}});
}

std::vector<Conversion::Planned> Conversion::plan() const {
  if (!remaining_.empty()) throw Error("tensor {} is unknown in {}", remaining_.begin()->second.name, family_);
  std::vector<Planned> plan;
  plan.reserve(planned_.size());
  for (const auto& [block, planned] : planned_) plan.push_back(planned);
  return plan;
}

}  // namespace brasa
