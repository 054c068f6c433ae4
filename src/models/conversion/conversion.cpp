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

Conversion::Conversion(std::string_view family, JsonValue config, std::span<const CheckpointTensor> tensors)
    : family_(family), config_(std::move(config)) {
  for (const CheckpointTensor& tensor : tensors) {
    // Some checkpoints saved the frequencies, which follow from the settings.
    if (tensor.name.ends_with(".rotary_emb.inv_freq")) continue;
    if (!remaining_.emplace(without_wrappers(tensor.name), source_of(tensor)).second) {
      throw Error("tensor {} is given twice", tensor.name);
    }
  }
  apply_block_scales(tensors);
  metadata_.set("general.architecture", family_);
  metadata_.set("general.type", "model");
  describe_decoder();
}

// FP8 with a scale for each block is the only form in which some models are published.
void Conversion::apply_block_scales(std::span<const CheckpointTensor> tensors) {
  BlockSize block;
  if (const JsonValue quantization = setting("quantization_config")) {
    const JsonValue method = quantization["quant_method"];
    const std::vector<JsonValue> sizes = quantization["weight_block_size"].items();
    if (!method || method.text() != "fp8" || sizes.size() != 2) {
      throw Error("the checkpoint is already quantized ({}); use the original, its block-wise FP8, or a GGUF file",
                  method ? method.text() : "quantization_config");
    }
    block = {.rows = sizes[0].count(kMaxWidth), .columns = sizes[1].count(kMaxWidth)};
  }
  for (const CheckpointTensor& tensor : tensors) {
    const std::string name(without_wrappers(tensor.name));
    if (tensor.type->bytes > 1 || !remaining_.contains(name)) continue;
    if (block.rows == 0)
      throw Error("tensor {} is {}, but quantization_config is missing", tensor.name, tensor.type->name);
    std::optional<Source> scales = extract(name + "_scale_inv");
    if (!scales) throw Error("tensor {}_scale_inv is missing", tensor.name);
    remaining_.at(name) = scaled_by_block(remaining_.at(name), *std::move(scales), block);
  }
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
  if (setting("intermediate_size") || !setting("moe_intermediate_size")) {
    set_count("feed_forward_length", setting("intermediate_size").count(kMaxWidth));
  }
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

void Conversion::describe_partial_rope(double usual_share) {
  const JsonValue share = rope_setting("partial_rotary_factor");
  if (share.positive(usual_share) > 1) share.refuse("at most 1");
  set_count("rope.dimension_count", static_cast<int>(head_size_ * share.positive(usual_share)));
}

void Conversion::describe_experts(std::string_view width_setting) {
  experts_ = setting("num_experts").or_else(setting("num_local_experts")).count(kMaxExperts);
  set_count("expert_count", experts_);
  set_count("expert_used_count", setting("num_experts_per_tok").count(experts_));
  set_count("expert_feed_forward_length", setting(width_setting).count(kMaxExpertWidth));
  if (!setting("mlp_only_layers").items().empty()) setting("mlp_only_layers").refuse("empty: every layer has experts");
  if (setting("decoder_sparse_step").count(kMaxLayers, 1) != 1) {
    setting("decoder_sparse_step").refuse("1: every layer has experts");
  }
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

std::optional<Source> Conversion::extract(const std::string& name) {
  auto found = remaining_.extract(name);
  return found ? std::optional(std::move(found.mapped())) : std::nullopt;
}

Tensor& Conversion::put(std::string name, Source source, const Edit& edit) {
  const int block = block_of(name);
  Tensor tensor{.name = std::move(name), .shape = source.shape};
  return planned_.emplace(block, Planned{.tensor = std::move(tensor), .source = std::move(source), .edit = edit})
      ->second.tensor;
}

void Conversion::take(const std::string& source, const std::string& target, const Edit& edit) {
  for (const char* suffix : {"", ".weight", ".bias"}) {
    std::optional<Source> found = extract(source + suffix);
    if (!found) continue;
    // A depthwise convolution has one input for each channel, which GGUF leaves out of the shape.
    if (found->shape.size() == 3 && found->shape[1] == 1) found->shape.erase(found->shape.begin() + 1);
    put(target + suffix, *std::move(found), edit);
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

// Nothing if no tensor is left under `prefix`.
std::optional<Source> Conversion::extract_stack(const std::string& prefix, std::string_view matrix) {
  if (!has_tensors(prefix)) return std::nullopt;
  std::vector<Source> matrices;
  for (int expert = 0; expert < experts_; ++expert) {
    const std::string name = std::format("{}{}.{}.weight", prefix, expert, matrix);
    std::optional<Source> found = extract(name);
    if (!found) throw Error("tensor {} is missing", name);
    matrices.push_back(*std::move(found));
  }
  return stacked(std::move(matrices));
}

void Conversion::take_experts(std::string_view module, const ExpertNames& names) {
  take_from_layers(std::format("{}.gate", module), "ffn_gate_inp");
  for (int block = 0; block < blocks(); ++block) {
    const std::string prefix = std::format("{}{}.experts.", block_prefixes_[block], module);
    const std::optional<Source> gate_up = extract(prefix + "gate_up_proj");
    const std::optional<Source> down = extract(prefix + "down_proj");
    const std::pair<const char*, std::optional<Source>> stacks[] = {
        {"ffn_gate_exps.weight", gate_up ? half_of_each(*gate_up, 0) : extract_stack(prefix, names.gate)},
        {"ffn_up_exps.weight", gate_up ? half_of_each(*gate_up, 1) : extract_stack(prefix, names.up)},
        {"ffn_down_exps.weight", down ? down : extract_stack(prefix, names.down)}};
    for (const auto& [target, stack] : stacks) {
      if (stack) put(in_block(block, target), *stack);
    }
  }
}

void Conversion::add_tensor(std::string name, std::vector<float> values) {
  const std::span<const float> kept = added_values_.emplace_back(std::move(values));
  const Source source{.shape = {std::ssize(kept)},
                      .read_row = [kept](int64_t, std::span<float> row) { std::ranges::copy(kept, row.begin()); }};
  put(std::move(name), source).data = std::as_bytes(kept);
}

std::vector<Conversion::Planned> Conversion::plan() const {
  if (!remaining_.empty()) throw Error("tensor {} is unknown in {}", remaining_.begin()->second.name, family_);
  std::vector<Planned> plan;
  plan.reserve(planned_.size());
  for (const auto& [block, planned] : planned_) plan.push_back(planned);
  return plan;
}

}  // namespace brasa
