#include "models/decoder.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "models/gguf_vocabulary.h"
#include "models/rope.h"

namespace brasa {
namespace {

const std::string kEmbedding = "token_embd.weight";

ops::AttentionShape read_attention_shape(const Hyperparameters& hyperparameters, int width) {
  const int heads = hyperparameters.count("attention.head_count", kMaxHeads);
  const int kv_heads = hyperparameters.count("attention.head_count_kv", kMaxHeads, heads);
  if (heads % kv_heads != 0) {
    throw Error("{} is {}, which does not divide the {} query heads", hyperparameters.key("attention.head_count_kv"),
                kv_heads, heads);
  }
  const int head_size = hyperparameters.count("attention.key_length", kMaxHeadSize, width / heads);
  if (hyperparameters.count("attention.value_length", kMaxHeadSize, head_size) != head_size) {
    throw Error("{} must equal the keys' length, {}", hyperparameters.key("attention.value_length"), head_size);
  }
  if (!hyperparameters.find<bool>("attention.causal").value_or(true)) {
    throw Error("{} is false: this model does not generate text", hyperparameters.key("attention.causal"));
  }
  return {.heads = heads, .kv_heads = kv_heads, .head_size = head_size};
}

}  // namespace

Decoder::Decoder(const Metadata& metadata, std::span<const Tensor> tensors)
    : hyperparameters_(metadata),
      builder_(tensors),
      width_(hyperparameters_.count("embedding_length", kMaxWidth)),
      vocabulary_size_(read_vocabulary_size(metadata)),
      epsilon_(hyperparameters_.positive("attention.layer_norm_rms_epsilon")) {
  const int blocks = hyperparameters_.count("block_count", kMaxLayers);
  if (hyperparameters_.find<int64_t>("nextn_predict_layers").value_or(0) != 0) {
    mtp_layers_ = hyperparameters_.count("nextn_predict_layers", blocks - 1);
  }
  layers_ = blocks - mtp_layers_;
  for (int layer = layers_; layer < blocks; ++layer) builder_.skip_block(layer);
  builder_.program().attention = read_attention_shape(hyperparameters_, width_);

  const auto embedding = std::ranges::find(tensors, kEmbedding, &Tensor::name);
  if (embedding != tensors.end() && embedding->rows() != vocabulary_size_) {
    throw Error("the vocabulary has {} tokens, but {} has {} rows", vocabulary_size_, kEmbedding, embedding->rows());
  }
}

void Decoder::use_rope(ops::Rope::Pairing pairing) {
  const int head_size = builder_.program().attention.head_size;
  std::vector<float> divisors;
  if (const std::string name = "rope_freqs.weight"; builder_.has(name)) {
    divisors = builder_.tensor(name, {rope_dimensions(hyperparameters_, head_size) / 2}).to_floats();
    if (!std::ranges::all_of(divisors, [](float divisor) { return std::isnormal(divisor) && divisor > 0; })) {
      throw Error("tensor {} must hold positive numbers", name);
    }
  }
  builder_.program().rope = read_rope(hyperparameters_, head_size, pairing, divisors);
}

void Decoder::embed() {
  residual_ = builder_.activation(width_, ops::Rows::kAll);
  builder_.add(ops::Embed{.table = builder_.weight(kEmbedding, {width_, vocabulary_size_}), .output = residual_});
}

void Decoder::attention(int layer, Attention options) {
  ops::AttentionShape& shape = builder_.program().attention;
  const int cache_layer = shape.layers++;
  const int output_width = shape.heads * shape.head_size;
  const ProgramBuilder::Part parts[] = {
      {.name = in_block(layer, "attn_q"), .outputs = (options.gated ? 2 : 1) * output_width},
      {.name = in_block(layer, "attn_k"), .outputs = shape.kv_heads * shape.head_size},
      {.name = in_block(layer, "attn_v"), .outputs = shape.kv_heads * shape.head_size}};
  builder_.split(in_block(layer, "attn_qkv"), width_, parts);
  const auto project = [this](const ProgramBuilder::Part& part) { return projection(part.name, part.outputs); };
  const auto head_norm = [&](std::string_view name) {
    return options.head_norms ? std::optional(norm(in_block(layer, name), shape.head_size)) : std::nullopt;
  };

  const ops::Norm input_norm = norm(in_block(layer, "attn_norm"), width_);
  const ops::Project::Target keys = project(parts[1]);
  const ops::Project::Target values = project(parts[2]);
  const ops::CacheKeysValues cache{
      .layer = cache_layer, .keys = keys.output, .values = values.output, .key_norm = head_norm("attn_k_norm")};
  ops::Project::Target queries{};
  if (layer + 1 == layers_) {
    builder_.add(ops::Project{.input = residual_, .norm = input_norm, .targets = {keys, values}});
    builder_.add(cache);
    select_outputs();
    queries = project(parts[0]);
    builder_.add(ops::Project{.input = residual_, .norm = input_norm, .targets = {queries}});
  } else {
    queries = project(parts[0]);
    builder_.add(ops::Project{.input = residual_, .norm = input_norm, .targets = {queries, keys, values}});
    builder_.add(cache);
  }
  const ops::Activation attended = activation(output_width);
  builder_.add(ops::Attend{.layer = cache_layer,
                           .queries = queries.output,
                           .query_norm = head_norm("attn_q_norm"),
                           .gated = options.gated,
                           .output = attended});
  project_add(in_block(layer, "attn_output"), attended);
}

void Decoder::feed_forward(int layer, std::string_view norm_name) {
  if (const int64_t experts = hyperparameters_.find<int64_t>("expert_count").value_or(0); experts != 0) {
    throw Error("{} is {}, but only dense {} models are supported", hyperparameters_.key("expert_count"), experts,
                hyperparameters_.family());
  }
  if (layer + 1 == layers_) select_outputs();
  const int hidden_width = hyperparameters_.count("feed_forward_length", kMaxWidth);
  const ops::Activation hidden = activation(hidden_width);
  builder_.add(ops::ProjectGated{.input = residual_,
                                 .norm = norm(in_block(layer, norm_name), width_),
                                 .gate = builder_.weight(in_block(layer, "ffn_gate.weight"), {width_, hidden_width}),
                                 .up = builder_.weight(in_block(layer, "ffn_up.weight"), {width_, hidden_width}),
                                 .output = hidden});
  project_add(in_block(layer, "ffn_down"), hidden);
}

void Decoder::predict() {
  const std::string matrix = builder_.has("output.weight") ? "output.weight" : kEmbedding;
  const ops::Project::Target logits{.matrix = builder_.weight(matrix, {width_, vocabulary_size_}),
                                    .bias = builder_.optional_weight("output.bias", {vocabulary_size_}),
                                    .output = activation(vocabulary_size_)};
  builder_.add(ops::Project{.input = residual_, .norm = norm("output_norm", width_), .targets = {logits}});
  builder_.program().logits = logits.output;
}

ops::Activation Decoder::activation(int width) {
  return builder_.activation(width, builder_.program()[residual_].rows);
}

ops::Norm Decoder::norm(const std::string& name, int size) {
  return {.weight = builder_.weight(name + ".weight", {size}), .epsilon = epsilon_};
}

ops::Project::Target Decoder::projection(const std::string& name, int outputs) {
  return {.matrix = builder_.weight(name + ".weight", {width_, outputs}),
          .bias = builder_.optional_weight(name + ".bias", {outputs}),
          .output = activation(outputs)};
}

void Decoder::project_add(const std::string& name, ops::Activation input) {
  builder_.add(ops::ProjectAdd{.input = input,
                               .matrix = builder_.weight(name + ".weight", {builder_.program()[input].width, width_}),
                               .bias = builder_.optional_weight(name + ".bias", {width_}),
                               .residual = residual_});
}

void Decoder::select_outputs() {
  if (builder_.program()[residual_].rows == ops::Rows::kOutputs) return;
  const ops::Activation selected = builder_.activation(width_, ops::Rows::kOutputs);
  builder_.add(ops::SelectOutputs{.input = residual_, .output = selected});
  residual_ = selected;
}

}  // namespace brasa
