// MiniMax M2 and its successors up to M2.7. One norm spans all query heads and one all key heads, and a bias helps to
// choose among the experts.

#include "models/conversion/conversion.h"
#include "models/decoder.h"
#include "models/family.h"

namespace brasa {
namespace {

void forward(Decoder& decoder) {
  decoder.use_rope(ops::Rope::Pairing::kHalves);
  decoder.embed();
  for (int layer = 0; layer < decoder.layers(); ++layer) {
    decoder.attention(layer, {.norms = Decoder::QueryKeyNorm::kAcrossHeads});
    decoder.experts(layer, "ffn_norm", {.scoring = ops::Experts::Scoring::kSigmoid, .selection_bias = true});
  }
  decoder.predict();
}

void convert(Conversion& conversion) {
  conversion.describe_rope_scaling();
  const int head_size = conversion.head_size();
  conversion.describe_partial_rope(1.0 * conversion.setting("rotary_dim").count(head_size, head_size) / head_size);
  conversion.describe_experts("intermediate_size");
  conversion.set("expert_gating_func", kSigmoidGating);
  conversion.take_from_layers("self_attn.q_norm", "attn_q_norm");
  conversion.take_from_layers("self_attn.k_norm", "attn_k_norm");
  conversion.take_decoder();
  // As published, and as transformers names them in memory.
  for (const std::string module : {"block_sparse_moe", "mlp"}) {
    conversion.take_experts(module, {.gate = "w1", .up = "w3", .down = "w2"});
    conversion.take_from_layers(module + ".e_score_correction_bias", "exp_probs_b.bias");
  }
}

}  // namespace

Family minimax_m2_family() {
  return {.name = "minimax-m2", .architectures = {"MiniMaxM2ForCausalLM"}, .forward = forward, .convert = convert};
}

}  // namespace brasa
