#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "weights/metadata.h"
#include "weights/tensor.h"

namespace brasa {

// A named mix of weight formats, as llama-quantize has them.
struct Recipe {
  // How much more is spent on the attention values and the outputs of a layer, which suffer most from rounding.
  enum class Mix {
    kUniform,
    kSmall,
    kMedium,
    kThreeBitMedium,
    kThreeBitLarge,
    kLevels,      // of IQ4_NL and IQ4_XS
    kExpertsOnly  // all other matrices are Q8_0
  };

  std::string_view name;  // "Q4_K_M"
  uint32_t file_type;     // the value of general.file_type
  WeightType type;        // of most matrices
  Mix mix = Mix::kUniform;
};

std::span<const Recipe> recipes();

// Takes any letter case, and Q4_K for Q4_K_M and the like. The Error for an unknown name lists the known ones.
const Recipe& recipe_named(std::string_view name);

// Sets the type of each of a model's tensors, from their names and shapes, to the one llama-quantize gives it.
void assign_types(const Recipe& recipe, const Metadata& metadata, std::span<Tensor> tensors);

}  // namespace brasa
