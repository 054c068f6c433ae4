#include "backends/cpu/delta_net.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace brasa::cpu {
namespace {

float softplus(float x) { return x > 20 ? x : std::log1p(std::exp(x)); }

Buffer at(std::span<const Buffer> buffers, ops::Activation activation, const Run& run, int column) {
  return buffers[static_cast<int>(activation)].from(run.first_row, column);
}

// Calls advance(first, count) over the run's tokens, stopping to call save(state) at each snapshot.
void advance_with_snapshots(const Run& run, auto advance, auto save) {
  int done = 0;
  for (const Batch::Snapshot& snapshot : run.snapshots) {
    advance(done, snapshot.tokens - done);
    save(snapshot.state);
    done = snapshot.tokens;
  }
  if (done < run.tokens) advance(done, run.tokens - done);
}

}  // namespace

DeltaNet::DeltaNet(Workspace& workspace)
    : workspace_(workspace),
      shape_(workspace.program().delta_net),
      history_floats_(size_t{1} * std::max(shape_.conv_taps - 1, 0) * shape_.channels()),
      layer_floats_(history_floats_ + size_t{1} * shape_.value_heads * shape_.head_size * shape_.head_size),
      convolved_(workspace.scratch<float>(size_t{1} * shape_.channels() * workspace.batch_tokens())),
      decays_(workspace.scratch_by_thread(workspace.batch_tokens())),
      strengths_(workspace.scratch_by_thread(workspace.batch_tokens())) {
  if (shape_.head_size % kStateStrip != 0) {
    throw Error("DeltaNet heads of size {} are not supported: it must be a multiple of {}", shape_.head_size,
                kStateStrip);
  }
}

DeltaNet::Layer DeltaNet::prepare(const ops::DeltaNet& op) {
  const std::vector<float> by_channel = workspace_.program()[op.conv].to_floats();
  std::vector<float> by_tap(by_channel.size());
  for (size_t i = 0; i < by_channel.size(); ++i) {
    by_tap[i % shape_.conv_taps * shape_.channels() + i / shape_.conv_taps] = by_channel[i];
  }
  return {.op = op,
          .conv = std::move(by_tap),
          .decay_rate = workspace_.floats(op.decay_rate),
          .alpha_bias = workspace_.floats(op.alpha_bias),
          .output_norm = {workspace_, op.output_norm}};
}

float* DeltaNet::layer_state(const Layer& layer, StateId state) const {
  return states_.data<float>() + (size_t{1} * state * shape_.layers + layer.op.layer) * layer_floats_;
}

Buffer DeltaNet::convolved(int head, const Run& run) const {
  const size_t size = shape_.head_size;
  return {.data = convolved_ + (head * workspace_.batch_tokens() + run.first_row) * size, .stride = size};
}

void DeltaNet::run(Layer& layer, std::span<const Run> runs, std::span<const Buffer> buffers) {
  const int sequences = static_cast<int>(runs.size());
  // Heads come first in the order of tasks, so that each thread's share has its part of the long runs.
  workspace_.pool().run(shape_.channels() / shape_.head_size * sequences,
                        [&](int task, int) { convolve(layer, runs[task % sequences], task / sequences, buffers); });
  workspace_.pool().run(shape_.value_heads * sequences, [&](int task, int thread) {
    recur(layer, runs[task % sequences], task / sequences, thread, buffers);
  });
}

void DeltaNet::convolve(Layer& layer, const Run& run, int head, std::span<const Buffer> buffers) {
  const int size = shape_.head_size;
  const size_t channels = shape_.channels();
  const auto history_in = [&](StateId state) -> Buffer {
    return {.data = layer_state(layer, state) + head * size, .stride = channels};
  };
  const Buffer history = history_in(run.state);
  const int history_rows = shape_.conv_taps - 1;
  if (run.position == 0) {
    for (int row = 0; row < history_rows; ++row) std::fill_n(history[row], size, 0.0F);
  }
  const float query_length = 1 / std::sqrt(static_cast<float>(size));
  const float key_length = head < 2 * shape_.key_heads ? 1 : 0;
  const auto advance = [&](int first, int count) {
    workspace_.kernels().convolve({.input = at(buffers, layer.op.mixed, run, head * size).from(first),
                                   .history = history,
                                   .weights = {.data = &layer.conv[head * size], .stride = channels},
                                   .output = convolved(head, run).from(first),
                                   .tokens = count,
                                   .channels = size,
                                   .taps = shape_.conv_taps,
                                   .length = head < shape_.key_heads ? query_length : key_length});
  };
  advance_with_snapshots(run, advance, [&](StateId copy) {
    for (int row = 0; row < history_rows; ++row) std::copy_n(history[row], size, history_in(copy)[row]);
  });
}

void DeltaNet::recur(const Layer& layer, const Run& run, int head, int thread, std::span<const Buffer> buffers) {
  const Kernels& kernels = workspace_.kernels();
  const int size = shape_.head_size;
  const auto matrix_in = [&](StateId id) { return layer_state(layer, id) + history_floats_ + head * size * size; };
  float* state = matrix_in(run.state);
  if (run.position == 0) std::fill_n(state, size * size, 0.0F);

  const Buffer alpha = at(buffers, layer.op.alpha, run, head);
  const Buffer beta = at(buffers, layer.op.beta, run, head);
  for (int token = 0; token < run.tokens; ++token) {
    decays_[thread][token] = std::exp(layer.decay_rate[head] * softplus(*alpha[token] + layer.alpha_bias[head]));
    strengths_[thread][token] = 1 / (1 + std::exp(-*beta[token]));
  }

  // The output takes the place of the values, which are contiguous and in the cache, until it is finished.
  const int key_head = head % shape_.key_heads;
  const Buffer values = convolved(2 * shape_.key_heads + head, run);
  const auto advance = [&](int first, int count) {
    kernels.recur({.queries = convolved(key_head, run).from(first),
                   .keys = convolved(shape_.key_heads + key_head, run).from(first),
                   .values = values.from(first),
                   .decays = decays_[thread] + first,
                   .strengths = strengths_[thread] + first,
                   .state = state,
                   .output = values.from(first),
                   .tokens = count,
                   .size = size});
  };
  advance_with_snapshots(run, advance, [&](StateId copy) { std::copy_n(state, size * size, matrix_in(copy)); });

  const Buffer gate = at(buffers, layer.op.gate, run, head * size);
  const Buffer output = at(buffers, layer.op.output, run, head * size);
  for (int token = 0; token < run.tokens; ++token) {
    layer.output_norm.apply(kernels, {values[token], values[token] + size}, output[token]);
    kernels.gate_by_silu({output[token], output[token] + size}, gate[token]);
  }
}

}  // namespace brasa::cpu
