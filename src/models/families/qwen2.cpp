// Qwen2 and Qwen2.5. Their queries, keys and values have biases.

#include "models/conversion/conversion.h"
#include "models/decoder.h"
#include "models/family.h"

namespace brasa {
namespace {

void forward(Decoder& decoder) {
  decoder.use_rope(ops::Rope::Pairing::kHalves);
  decoder.embed();
  for (int layer = 0; layer < decoder.layers(); ++layer) {
    decoder.attention(layer, {});
    decoder.feed_forward(layer, "ffn_norm");
  }
  decoder.predict();
}

void convert(Conversion& conversion) {
  conversion.describe_rope_scaling();
  conversion.take_decoder();
}

}  // namespace

Family qwen2_family() {
  return {.name = "qwen2", .architectures = {"Qwen2ForCausalLM"}, .forward = forward, .convert = convert};
}

}  // namespace brasa
