#pragma once

#include "backends/vulkan/multiplier.h"

namespace brasa::vulkan {

// Mixtures of experts, routed on the device. For a few tokens each choice reads its expert; for many, the tokens are
// listed by expert, so that each is read once.
class Experts {
 public:
  struct FeedForward {
    Product hidden;
    Product output;
  };
  struct Layer {
    ops::Experts op;
    Region selection_bias;
    Product router;
    FeedForward routed;
    std::optional<FeedForward> shared;
  };

  Experts(Workspace& workspace, Multiplier& multiplier);

  Layer plan(const ops::Experts& op);
  void record(Layer layer, uint32_t tokens, CommandList& list);

 private:
  FeedForward plan(const ops::Experts::FeedForward& matrices, const Product& router, uint32_t experts, Region hidden,
                   Region output);
  void route(const Layer& layer, uint32_t tokens, bool listed, CommandList& list);
  void combine(const Layer& layer, uint32_t tokens, CommandList& list);

  Workspace& workspace_;
  Multiplier& multiplier_;
  Region logits_;
  Region shared_logit_;  // in the same region
  Region choices_;
  Region lists_;
  Region hidden_;   // by choice
  Region outputs_;  // by choice
  Region shared_hidden_;
  Region shared_output_;
};

}  // namespace brasa::vulkan
