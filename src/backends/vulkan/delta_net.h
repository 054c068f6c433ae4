#pragma once

#include "backends/vulkan/workspace.h"

namespace brasa::vulkan {

// The recurrent states and the layers that use them. shaders/delta_net.comp describes a state.
class DeltaNet {
 public:
  struct Layer {
    ops::DeltaNet op;
    Region conv, decay_rate, alpha_bias;
    DeviceNorm norm;
  };

  explicit DeltaNet(Workspace& workspace);

  size_t state_bytes() const { return layer_bytes_ * workspace_.program.delta_net.layers; }
  void reserve_states(int count);
  Region state(StateId id) const { return states_[id]; }

  Layer plan(const ops::DeltaNet& op);
  // Adds the running pass's tables.
  void begin_pass();
  void record(const Layer& layer, CommandList& list) const;

 private:
  struct Shape {
    uint32_t lanes, own_rows, chunk, strips;
  };

  uint32_t threads_of(const Shape& shape) const;
  std::vector<Shape> shapes() const;

  Workspace& workspace_;
  size_t layer_bytes_ = 0;
  std::vector<Region> states_;

  Tables::Table runs_;
  Tables::Table snapshots_;
  uint32_t run_class_ = 0;  // a bound on the tokens of a short run, or 0 if one is long
};

}  // namespace brasa::vulkan
