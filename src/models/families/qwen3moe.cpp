// The Qwen3 mixtures of experts, such as Qwen3-Coder.

#include "models/conversion/conversion.h"
#include "models/decoder.h"
#include "models/family.h"

namespace brasa {
namespace {

void forward(Decoder& decoder) {
  decoder.use_rope(ops::Rope::Pairing::kHalves);
  decoder.embed();
  for (int layer = 0; layer < decoder.layers(); ++layer) {
    decoder.attention(layer, {.norms = Decoder::QueryKeyNorm::kByHead});
    decoder.experts(layer, "ffn_norm", {});
  }
  decoder.predict();
}

void convert(Conversion& conversion) {
  if (const JsonValue normed = conversion.setting("norm_topk_prob"); !normed.flag(false)) {
    normed.refuse("true: in GGUF the weights of the chosen experts sum to 1");
  }
  conversion.describe_rope_scaling();
  conversion.describe_experts("moe_intermediate_size");
  conversion.take_from_layers("self_attn.q_norm", "attn_q_norm");
  conversion.take_from_layers("self_attn.k_norm", "attn_k_norm");
  conversion.take_decoder();
  conversion.take_experts("mlp", {});
}

}  // namespace

Family qwen3moe_family() {
  return {.name = "qwen3moe", .architectures = {"Qwen3MoeForCausalLM"}, .forward = forward, .convert = convert};
}

}  // namespace brasa
