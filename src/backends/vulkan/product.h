#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backends/vulkan/workspace.h"

namespace brasa::vulkan {

// What becomes of a product's sums.
enum class Finish : uint32_t {
  kStore,
  kAdd,
  kGatePairs,      // rows alternate between gate and up, and each pair gives one output
  kGateStored,     // the outputs hold the gates
  kStoreWeighted,  // times the sigmoid of the token's `extra`
  kAddWithExtra,   // adds the token's row of `extra` too
};

// A choice is one expert of one token. Gated outputs of a choice are multiplied by its weight.
enum class Routing : uint32_t {
  kDense,
  kTokenToChoice,
  kChoicesToToken,  // the sum over a token's choices; only for a few tokens
  kChoiceToChoice,
};

// One input times one or more matrices.
struct Product {
  struct Output {
    uint32_t first_row = 0;  // of the matrix
    Region region;
    uint32_t width = 0;
  };
  struct Part {
    Matrix matrix;
    Region affine;  // a scale and a bias for each row, or none
    std::optional<Finish> gating;
    std::vector<Output> outputs;
  };

  std::string name;
  Region input;
  DeviceNorm norm;
  std::vector<Part> parts;

  // These may differ from pass to pass.
  Finish finish = Finish::kStore;
  Region extra;
  Routing routing = Routing::kDense;
  uint32_t used = 1;
  Region choices;
  Region lists;

  uint32_t columns() const { return parts.front().matrix.columns; }
};

// Some rows of a weight, in each of its experts, on their way into a product.
struct RowRange {
  RowRange(const ops::Program& program, ops::Weight weight, std::optional<ops::Weight> own_bias = {});
  RowRange(const ops::Program& program, const ops::Experts::Matrices& own_matrices);

  ops::Experts::Matrices matrices;
  std::vector<ops::Weight> scales;  // all of which multiply it
  std::optional<ops::Weight> bias;
};

struct Target {
  RowRange rows;
  Region output;
};

// Both list the weights for upload. Targets of one format share a matrix, and so a dispatch.
Product plan_product(Workspace& workspace, Region input, const DeviceNorm& norm, const std::vector<Target>& targets,
                     uint32_t experts = 1);
// output = silu(gate · input) ⊙ up · input
Product plan_gated_product(Workspace& workspace, Region input, const DeviceNorm& norm, const RowRange& gate,
                           const RowRange& up, Region output, uint32_t experts = 1);

}  // namespace brasa::vulkan
