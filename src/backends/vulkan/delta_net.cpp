#include "backends/vulkan/delta_net.h"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "base/error.h"

namespace brasa::vulkan {
namespace {

constexpr int kLargestHead = 256;
constexpr uint32_t kShortRun = 4;

// These two are the shader's structs.
struct Run {
  Address state;
  uint32_t first_row, tokens, position, first_snapshot, end_snapshot;
};
struct Snapshot {
  Address state;
  uint32_t tokens;
};

struct Arguments {
  Address runs, snapshots, mixed, gate, alpha, beta, outputs, conv, decay_rate, alpha_bias, norm, layer_offset;
  float epsilon, unit_epsilon;
};

}  // namespace

DeltaNet::DeltaNet(Workspace& workspace) : workspace_(workspace) {
  const ops::DeltaNetShape& shape = workspace.program.delta_net;
  if (shape.layers == 0) return;
  if (shape.head_size % 4 != 0 || shape.head_size > kLargestHead) {
    throw Error("a GPU takes DeltaNet heads that are a multiple of 4 up to {}, not {}", kLargestHead, shape.head_size);
  }
  layer_bytes_ = sizeof(float) * shape.value_heads * shape.head_size * (shape.head_size + 3 * (shape.conv_taps - 1));
}

void DeltaNet::reserve_states(int count) {
  states_.resize(count);
  for (Region& state : states_) state = workspace_.arena.reserve(state_bytes());
}

DeltaNet::Layer DeltaNet::plan(const ops::DeltaNet& op) {
  return {.op = op,
          .conv = workspace_.floats(op.conv),
          .decay_rate = workspace_.floats(op.decay_rate),
          .alpha_bias = workspace_.floats(op.alpha_bias),
          .norm = {workspace_, op.output_norm}};
}

void DeltaNet::begin_pass() {
  if (layer_bytes_ == 0) return;
  std::vector<Run> runs;
  std::vector<Snapshot> snapshots;
  uint32_t longest = 0;
  for (const ops::Run& run : workspace_.rows.all.runs) {
    const auto first_snapshot = static_cast<uint32_t>(snapshots.size());
    for (const Batch::Snapshot& snapshot : run.snapshots) {
      snapshots.push_back(
          {.state = workspace_.address(states_[snapshot.state]), .tokens = static_cast<uint32_t>(snapshot.tokens)});
    }
    runs.push_back({.state = workspace_.address(states_[run.state]),
                    .first_row = static_cast<uint32_t>(run.first_row),
                    .tokens = static_cast<uint32_t>(run.tokens),
                    .position = static_cast<uint32_t>(run.position),
                    .first_snapshot = first_snapshot,
                    .end_snapshot = static_cast<uint32_t>(snapshots.size())});
    longest = std::max(longest, runs.back().tokens);
  }
  runs_ = workspace_.tables.add(runs);
  snapshots_ = workspace_.tables.add(snapshots);
  run_class_ = longest == 1 ? 1 : longest <= 2 * kShortRun ? kShortRun : 0;
  workspace_.tables.depend_on(run_class_);
}

uint32_t DeltaNet::threads_of(const Shape& shape) const {
  const uint32_t rows = workspace_.program.delta_net.head_size / shape.strips;
  return round_up(rows / shape.own_rows * shape.lanes, workspace_.device.subgroup);
}

// Short runs are bound by the time a dispatch takes, so they get one. Long ones are bound by the delta rule, which
// strips spread over more of the device.
std::vector<DeltaNet::Shape> DeltaNet::shapes() const {
  // NOLINTBEGIN(modernize-use-designated-initializers): lanes, own rows, chunk, strips
  std::vector<Shape> shapes = {{8, 2, 16, 4}, {8, 1, 16, 4}, {4, 1, 16, 4}, {16, 2, 16, 4},
                               {8, 1, 16, 8}, {8, 2, 16, 2}, {8, 4, 16, 2}, {8, 4, kShortRun, 1}};
  if (run_class_ > 0)
    shapes = {{8, 2, run_class_, 1}, {8, 4, run_class_, 1}, {8, 1, run_class_, 1}, {4, 4, run_class_, 1}};
  // NOLINTEND(modernize-use-designated-initializers)
  const uint32_t size = workspace_.program.delta_net.head_size;
  for (Shape& shape : shapes) shape.lanes = std::gcd(std::min(shape.lanes, workspace_.device.subgroup), size / 4);
  std::erase_if(shapes, [&](const Shape& shape) {
    const uint32_t shared_bytes = 4 * shape.chunk * (2 * size + 2 * size / shape.strips + 4) + 512;
    return size % (4 * shape.strips) != 0 || threads_of(shape) > workspace_.device.most_threads ||
           shared_bytes > workspace_.device.shared_bytes;
  });
  return shapes;
}

void DeltaNet::record(const Layer& layer, CommandList& list) const {
  const auto [layers, key_heads, value_heads, size, taps] = workspace_.program.delta_net;
  const ops::DeltaNet& op = layer.op;
  const Arguments arguments = {.runs = workspace_.tables.address(runs_),
                               .snapshots = workspace_.tables.address(snapshots_),
                               .mixed = workspace_.address(op.mixed),
                               .gate = workspace_.address(op.gate),
                               .alpha = workspace_.address(op.alpha),
                               .beta = workspace_.address(op.beta),
                               .outputs = workspace_.address(op.output),
                               .conv = workspace_.address(layer.conv),
                               .decay_rate = workspace_.address(layer.decay_rate),
                               .alpha_bias = workspace_.address(layer.alpha_bias),
                               .norm = workspace_.address(layer.norm.weights),
                               .layer_offset = op.layer * layer_bytes_,
                               .epsilon = layer.norm.epsilon,
                               .unit_epsilon = ops::kUnitEpsilon};
  const auto dispatch = [&](uint32_t threads, const Shape& shape) {
    list.dispatch({Shader::kDeltaNet, threads, size, key_heads, value_heads, taps, shape},
                  {.x = std::max(shape.strips, 1U), .y = static_cast<uint32_t>(value_heads), .z = runs_.count},
                  arguments);
  };
  const int tokens = workspace_.rows.all.count;
  const std::string name =
      std::format("DeltaNet {}x{}, {} tokens", value_heads, size, run_class_ > 0 ? std::to_string(run_class_) : "many");
  list.begin_section(
      name, {.bytes = 2.0 * layer_bytes_ * runs_.count, .multiplies = 4.0 * tokens * value_heads * size * size});
  Shape shape = workspace_.tuner.choose(name, shapes());
  dispatch(threads_of(shape), shape);
  if (shape.strips == 1) return;
  list.barrier();
  dispatch(128, {.lanes = 1, .own_rows = 1, .chunk = 1, .strips = 0});
  normalize(workspace_, list, layer.norm, arguments.outputs, arguments.gate, tokens, value_heads, size);
}

}  // namespace brasa::vulkan
