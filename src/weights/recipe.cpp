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
    {"IQ4_NL", 25, kIQ4_NL, kLevels},
    {"IQ4_XS", 30, kIQ4_XS, kLevels},
    {"MXFP4_MOE", 38, kMXFP4, kExpertsOnly},
    {"MXFP4", 38, kMXFP4},  // llama-quantize has no such recipe, and no other label for it
    {"Q3_K_L", 13, kQ3_K, kThreeBitLarge},
    {"Q3_K_M", 12, kQ3_K, kThreeBitMedium},
    {"Q3_K_S", 11, kQ3_K},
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
  if (type == kQ3_K) return kQ4_0;
  if (type == kIQ4_XS) return kIQ4_NL;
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
    const bool llama_of_80 = layers_ == 80 && architecture == "llama";
    if (llama_of_80 || recipe.mix == kLevels) {
      const auto heads = metadata.get<int32_t>(architecture + ".attention.head_count");
      group_ = heads / std::max(1, metadata.get<int32_t>(architecture + ".attention.head_count_kv", heads));
    }
    size_70b_ = llama_of_80 ? group_ > 1 : layers_ == 80 && architecture == "qwen2";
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
    if (recipe_.mix == kExpertsOnly) return tensor.shape.size() > 2 && tensor.shape[2] > 1 ? recipe_.type : kQ8_0;
    if (tensor.name == output_name_) return recipe_.type == kQ8_0 ? kQ8_0 : kQ6_K;
    if (yields_attention_values(tensor)) return attention_value_type(layer_of(tensor));
    if (has_part(tensor, "ffn_down")) return down_type(layer_of(tensor));
    if (has_part(tensor, "attn_output.weight")) return attention_output_type();
    return eight_experts_ && has_part(tensor, "attn_k.weight") ? kQ8_0 : recipe_.type;
  }

  // Attention is a small share of the weights of the largest models and of those with eight experts.
  WeightType attention_value_type(int layer) const {
    if (eight_experts_) return kQ8_0;
    const auto index = std::ranges::lower_bound(value_layers_, layer) - value_layers_.begin();
    const WeightType type = mixed_type({.boosted = is_boosted(index, std::ssize(value_layers_)),
                                        .early = recipe_.mix == kLevels ? group_ >= 4 : index < 4,
                                        .earliest = index < 2});
    return size_70b_ && (type == kQ3_K || type == kQ4_K) ? kQ5_K : type;
  }

  WeightType down_type(int layer) const {
    return mixed_type(
        {.boosted = is_boosted(layer, layers_), .early = layer < layers_ / 8, .earliest = layer < layers_ / 16});
  }

  WeightType attention_output_type() const {
    if (!eight_experts_) return mixed_type({});
    const bool raised = recipe_.type == kQ4_K || recipe_.type == kQ3_K || recipe_.mix == kLevels;
    return raised && recipe_.mix != kThreeBitLarge ? kQ5_K : recipe_.type;
  }

  // The mixes differ in which tensors of a sensitive kind they favour.
  struct Favoured {
    bool boosted;
    bool early;
    bool earliest;
  };

  WeightType mixed_type(Favoured favoured) const {
    switch (recipe_.mix) {
      case kMedium:
        return favoured.boosted ? kQ6_K : recipe_.type;
      case kSmall:
      case kLevels:
        return favoured.early ? kQ5_K : recipe_.type;
      case kThreeBitMedium:
        return favoured.earliest ? kQ5_K : kQ4_K;
      case kThreeBitLarge:
        return kQ5_K;
      default:
        return recipe_.type;
    }
  }

  Recipe recipe_;
  int layers_ = 0;
  int group_ = 1;  // query heads for each key-value head, where a rule asks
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
