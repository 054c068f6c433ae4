// The dense Qwen3 models, which norm each query and key head.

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
    decoder.feed_forward(layer, "ffn_norm");
  }
  decoder.predict();
}

void convert(Conversion& conversion) {
  conversion.describe_rope_scaling();
  conversion.take_from_layers("self_attn.q_norm", "attn_q_norm");
  conversion.take_from_layers("self_attn.k_norm", "attn_k_norm");
  conversion.take_decoder();
}

}  // namespace

Family qwen3_family() {
  return {.name = "qwen3", .architectures = {"Qwen3ForCausalLM"}, .forward = forward, .convert = convert};
}

}  // namespace brasa
