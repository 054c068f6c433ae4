#include "weights/recipe.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <string>
#include <vector>

#include "base/error.h"

namespace brasa {
namespace {

using enum WeightType;
using enum Recipe::Mix;

// NOLINTBEGIN(modernize-use-designated-initializers): a table
constexpr Recipe kRecipes[] = {
    {"F32", 0, kF32},
    {"F16", 1, kF16},
    {"BF16", 32, kBF16},
    {"Q8_0", 7, kQ8_0},
    {"Q6_K", 18, kQ6_K},
    {"Q5_K_M", 17, kQ5_K, kMedium},
    {"Q5_K_S", 16, kQ5_K},
    {"Q5_1", 9, kQ5_1},
    {"Q5_0", 8, kQ5_0},
    {"Q4_K_M", 15, kQ4_K, kMedium},
    {"Q4_K_S", 14, kQ4_K, kSmall},
    {"Q4_0", 2, kQ4_0},
};
// NOLINTEND(modernize-use-designated-initializers)

// The N of "blk.N.", or -1.
int layer_of(const Tensor& tensor) {
  constexpr std::string_view kPrefix = "blk.";
  const std::string& name = tensor.name;
  int layer = -1;
  if (name.starts_with(kPrefix)) std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), layer);
  return layer;
}

bool has_part(const Tensor& tensor, std::string_view part) { return tensor.name.find(part) != std::string::npos; }

bool yields_attention_values(const Tensor& tensor) {
  return tensor.name.ends_with("attn_v.weight") || tensor.name.ends_with("attn_qkv.weight");
}

// Vectors, norms, routers and convolution taps are small, and sensitive.
bool stays_f32(const Tensor& tensor) {
  return tensor.rows() == 1 || !tensor.name.ends_with("weight") || has_part(tensor, "_norm.weight") ||
         has_part(tensor, "ffn_gate_inp.weight") || has_part(tensor, "ssm_conv1d");
}

// The first and the last eighth, and every third one between them.
bool is_boosted(int64_t index, int64_t count) {
  return index < count / 8 || index >= 7 * count / 8 || (index - count / 8) % 3 == 2;
}

// A type at least as precise whose blocks divide the row.
WeightType fit_to_row(WeightType type, int64_t columns) {
  if (columns % format_of(type).block_weights == 0) return type;
  if (columns % 32 != 0) return kF16;
  if (type == kQ4_K) return kQ5_0;
  return type == kQ5_K ? kQ5_1 : kQ8_0;
}

// The rules of one recipe for one model.
class Rules {
 public:
  Rules(const Recipe& recipe, const Metadata& metadata, std::span<const Tensor> tensors) : recipe_(recipe) {
    const auto architecture = metadata.get<std::string>("general.architecture");
    layers_ = metadata.get<int32_t>(architecture + ".block_count");
    eight_experts_ = metadata.get<int32_t>(architecture + ".expert_count", 0) == 8;
    if (layers_ == 80 && architecture == "llama") {
      const auto heads = metadata.get<int32_t>("llama.attention.head_count");
      size_70b_ = metadata.get<int32_t>("llama.attention.head_count_kv", heads) != heads;
    } else {
      size_70b_ = layers_ == 80 && architecture == "qwen2";
    }
    for (const Tensor& tensor : tensors) {
      if (tensor.name == "output.weight") output_name_ = "output.weight";
      if (yields_attention_values(tensor)) value_layers_.push_back(layer_of(tensor));
    }
    std::ranges::sort(value_layers_);
  }

  WeightType type_of(const Tensor& tensor) const {
    if (stays_f32(tensor)) return kF32;
    if (format_of(recipe_.type).block_weights == 1) return recipe_.type;
    return fit_to_row(preferred_type(tensor), tensor.columns());
  }

 private:
  WeightType preferred_type(const Tensor& tensor) const {
    if (tensor.name == output_name_) return recipe_.type == kQ8_0 ? kQ8_0 : kQ6_K;
    if (yields_attention_values(tensor)) return attention_value_type(layer_of(tensor));
    if (has_part(tensor, "ffn_down")) return mixed_type(layer_of(tensor), layers_, layers_ / 8);
    if (eight_experts_ && has_part(tensor, "attn_k.weight")) return kQ8_0;
    if (eight_experts_ && has_part(tensor, "attn_output.weight") && recipe_.type == kQ4_K) return kQ5_K;
    return recipe_.type;
  }

  // Attention is a small share of the weights of the largest models and of those with eight experts.
  WeightType attention_value_type(int layer) const {
    if (eight_experts_) return kQ8_0;
    const auto index = std::ranges::lower_bound(value_layers_, layer) - value_layers_.begin();
    const WeightType type = mixed_type(index, std::ssize(value_layers_), 4);
    return size_70b_ && type == kQ4_K ? kQ5_K : type;
  }

  // For one of `count` tensors of a sensitive kind. The small mix favours the first `favoured` of them.
  WeightType mixed_type(int64_t index, int64_t count, int64_t favoured) const {
    if (recipe_.mix == kMedium && is_boosted(index, count)) return kQ6_K;
    if (recipe_.mix == kSmall && index < favoured) return kQ5_K;
    return recipe_.type;
  }

  Recipe recipe_;
  int layers_ = 0;
  bool eight_experts_ = false;
  bool size_70b_ = false;
  std::string_view output_name_ = "token_embd.weight";  // the matrix that yields the logits
  std::vector<int> value_layers_;
};

}  // namespace

std::span<const Recipe> recipes() { return kRecipes; }

const Recipe& recipe_named(std::string_view name) {
  std::string upper(name);
  for (char& letter : upper) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  std::string known;
  for (const Recipe& recipe : kRecipes) {
    if (recipe.name == upper || recipe.name == upper + "_M") return recipe;
    known.append(known.empty() ? "" : ", ").append(recipe.name);
  }
  throw Error("unknown quantization \"{}\"; choose one of {}", name, known);
}

void assign_types(const Recipe& recipe, const Metadata& metadata, std::span<Tensor> tensors) {
  const Rules rules(recipe, metadata, tensors);
  for (Tensor& tensor : tensors) tensor.type = rules.type_of(tensor);
}

}  // namespace brasa
