// Llama 3 and the models that share its architecture, such as SmolLM2.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "models/conversion/conversion.h"
#include "models/decoder.h"
#include "models/family.h"

namespace brasa {
namespace {

void forward(Decoder& decoder) {
  decoder.use_rope(ops::Rope::Pairing::kAdjacent);
  decoder.embed();
  for (int layer = 0; layer < decoder.layers(); ++layer) {
    decoder.attention(layer, {});
    decoder.feed_forward(layer, "ffn_norm");
  }
  decoder.predict();
}

// Llama 3.1 slows the pairs that turn few times within the trained context by `factor`, leaves alone those that turn
// many times, and blends between. GGUF stores what each pair's frequency is divided by.
std::vector<float> rope_divisors(const Conversion& conversion) {
  const double base = conversion.rope_base();
  const double factor = conversion.rope_setting("factor").positive();
  const double few = conversion.rope_setting("low_freq_factor").positive();
  const double many = conversion.rope_setting("high_freq_factor").positive();
  const int context = conversion.rope_setting("original_max_position_embeddings").count(kMaxContext);
  std::vector<float> divisors(conversion.head_size() / 2);
  for (int pair = 0; pair < divisors.size(); ++pair) {
    const double turns = context * std::pow(base, -2.0 * pair / conversion.head_size()) / (2 * std::numbers::pi);
    const double unscaled = turns >= many ? 1 : turns <= few ? 0 : (turns - few) / (many - few);
    divisors[pair] = 1 / std::lerp(1 / factor, 1.0, unscaled);
  }
  return divisors;
}

void convert(Conversion& conversion) {
  conversion.set_count("vocab_size", conversion.vocabulary_size());
  conversion.set_count("rope.dimension_count", conversion.head_size());
  if (conversion.rope_type() == "llama3") {
    conversion.add_tensor("rope_freqs.weight", rope_divisors(conversion));
  } else {
    conversion.describe_rope_scaling();
  }

  // transformers turns element j of a head with element j + head_size / 2. GGUF puts the two side by side.
  const Edit interleave{.outputs = {.rows = 2, .columns = conversion.head_size() / 2}};
  conversion.take_from_layers("self_attn.q_proj", "attn_q", interleave);
  conversion.take_from_layers("self_attn.k_proj", "attn_k", interleave);
  conversion.take_decoder();
}

}  // namespace

Family llama_family() {
  return {.name = "llama", .architectures = {"LlamaForCausalLM"}, .forward = forward, .convert = convert};
}

}  // namespace brasa
