#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ops/program.h"
#include "weights/metadata.h"

namespace brasa {

class Conversion;
class Decoder;

// All that is particular to one architecture. Each file in families/ defines one, and family.cpp lists them.
struct Family {
  std::string_view name;                        // GGUF's general.architecture
  std::vector<std::string_view> architectures;  // as a Hugging Face config.json names it
  void (*forward)(Decoder& decoder);
  void (*convert)(Conversion& conversion);
};

// Throws an Error that lists the known architectures.
const Family& family_of_architecture(std::string_view architecture);

// The forward pass of the family that the metadata names, over `tensors`. Throws an Error that names the family, key or
// tensor that does not fit.
ops::Program build_program(const Metadata& metadata, std::span<const Tensor> tensors);

}  // namespace brasa
