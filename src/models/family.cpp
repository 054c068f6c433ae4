#include "models/family.h"

#include <string>

#include "models/decoder.h"

namespace brasa {

// One line for each file in families/.
// clang-format off
#define BRASA_FAMILIES(each) \
  each(llama_family)         \
  each(minimax_m2_family)    \
  each(qwen2_family)         \
  each(qwen3_family)         \
  each(qwen3moe_family)      \
  each(qwen35_family)        \
  each(qwen35moe_family)
// clang-format on

#define BRASA_DECLARE(function) Family function();
#define BRASA_CALL(function) function(),
BRASA_FAMILIES(BRASA_DECLARE)

namespace {

const std::vector<Family>& families() {
  static const std::vector<Family> all = {BRASA_FAMILIES(BRASA_CALL)};
  return all;
}

void append_to_list(std::string& list, std::string_view name) { list.append(list.empty() ? "" : ", ").append(name); }

const Family& family_named(std::string_view name) {
  std::string known;
  for (const Family& family : families()) {
    if (family.name == name) return family;
    append_to_list(known, family.name);
  }
  throw Error("the model family {} is not supported; these are: {}", name, known);
}

}  // namespace

const Family& family_of_architecture(std::string_view architecture) {
  std::string known;
  for (const Family& family : families()) {
    for (const std::string_view name : family.architectures) {
      if (name == architecture) return family;
      append_to_list(known, name);
    }
  }
  throw Error("the architecture {} is not supported; these are: {}", architecture, known);
}

ops::Program build_program(const Metadata& metadata, std::span<const Tensor> tensors) {
  const Family& family = family_named(metadata.get<std::string_view>("general.architecture"));
  Decoder decoder(metadata, tensors);
  family.forward(decoder);
  return std::move(decoder).finish();
}

}  // namespace brasa
