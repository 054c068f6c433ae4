#pragma once

#include <functional>
#include <set>
#include <vector>

#include "backends/cpu/attention.h"
#include "backends/cpu/delta_net.h"
#include "backends/cpu/experts.h"
#include "backends/cpu/projection.h"
#include "backends/cpu/workspace.h"

namespace brasa::cpu {

// Runs a program on the CPU. On one processor, the logits of given tokens are the same bits whatever the batch, the
// chunking, the number of threads or the pages used.
class Backend {
 public:
  // Only plans, from the capacity's batch sizes: nothing large is touched before load. `program` must outlive this.
  Backend(const ops::Program& program, const Capacity& capacity, CacheTypes cache_types, const Kernels& kernels,
          int threads);

  MemoryNeeds needs() const;
  // Reads the weights into memory. With `page_experts`, routed experts are read only when they are chosen.
  void load(int pages, int states, bool page_experts = false);

  // Returns the logits, [outputs][vocabulary], valid until the next call.
  std::span<const float> run(const Batch& batch);

  std::span<std::byte> page(PageId id) const { return attention_.page(id); }
  std::span<std::byte> state(StateId id) const { return delta_net_.state(id); }

 private:
  // The rows of one kind in the batch that is running.
  struct RowSet {
    std::vector<Run> runs;
    int count = 0;
  };
  using Step = std::function<void()>;

  Step prepare(const ops::Embed& op);
  Step prepare(const ops::Normalize& op);
  Step prepare(const ops::Experts& op);
  Step prepare(const ops::SelectOutputs& op);
  Step prepare(const ops::CacheKeysValues& op);
  Step prepare(const ops::Attend& op);
  Step prepare(const ops::DeltaNet& op);
  template <class ProjectingOp>
  Step prepare(const ProjectingOp& op);

  void place_activations();
  void set_batch(const Batch& batch);
  Buffer buffer(ops::Activation activation) const { return buffers_[static_cast<int>(activation)]; }
  const RowSet& rows_of(ops::Activation activation) const;

  const ops::Program& program_;
  Workspace workspace_;
  Projector projector_;
  Experts experts_;
  Attention attention_;
  DeltaNet delta_net_;
  std::vector<Buffer> buffers_;  // by activation
  std::vector<Step> steps_;
  std::set<ops::Weight> routed_weights_;

  std::vector<Token> tokens_;
  RowSet all_;
  RowSet outputs_;
};

}  // namespace brasa::cpu
