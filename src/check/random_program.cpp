#include "check/random_program.h"

#include <cmath>

#include "weights/random_blocks.h"

namespace brasa::check {

std::vector<float> RandomProgram::uniform(size_t count, float lowest, float highest) {
  std::vector<float> values(count);
  for (float& value : values) value = std::uniform_real_distribution(lowest, highest)(engine);
  return values;
}

ops::Weight RandomProgram::add(WeightType type, int columns, std::vector<std::byte> bytes) {
  const auto rows = static_cast<int64_t>(bytes.size() / format_of(type).bytes(columns));
  weights.push_back({.type = type, .shape = {columns, rows}, .data = memory_.emplace_back(std::move(bytes))});
  return ops::Weight(weights.size() - 1);
}

ops::Weight RandomProgram::floats(int columns, const std::vector<float>& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return add(WeightType::kF32, columns, {bytes.begin(), bytes.end()});
}

ops::Weight RandomProgram::matrix(WeightType type, int columns, int rows) {
  constexpr int kMostDistinctRows = 1021;  // a prime; repeating them makes large matrices quickly
  const WeightFormat& format = format_of(type);
  const size_t count = static_cast<size_t>(columns) * std::min(rows, kMostDistinctRows);
  const float deviation = 1 / std::sqrt(static_cast<float>(columns));
  std::vector<std::byte> distinct(format.bytes(count));
  if (format.block_weights == 1) {
    format.quantize(uniform(count, -2 * deviation, 2 * deviation), distinct.data());
  } else {
    distinct = random_blocks(type, count, deviation, engine());
  }
  std::vector<std::byte> bytes(format.bytes(columns) * rows);
  for (size_t at = 0; at < bytes.size(); at += distinct.size()) {
    std::copy_n(distinct.begin(), std::min(distinct.size(), bytes.size() - at), &bytes[at]);
  }
  return add(type, columns, std::move(bytes));
}

ops::Activation RandomProgram::activation(int width, ops::Rows rows) {
  activations.push_back({.width = width, .rows = rows});
  return ops::Activation(activations.size() - 1);
}

ops::Activation RandomProgram::embed(int width, const std::vector<float>& table) {
  const ops::Activation output = activation(width);
  ops.emplace_back(ops::Embed{.table = floats(width, table), .output = output});
  return output;
}

std::vector<ops::Activation> RandomProgram::project(ops::Activation input,
                                                    std::span<const std::pair<WeightType, int>> targets) {
  const ops::ActivationShape shape = (*this)[input];
  ops::Project op = {.input = input, .norm = norm(shape.width)};
  std::vector<ops::Activation> outputs;
  for (const auto& [type, width] : targets) {
    outputs.push_back(activation(width, shape.rows));
    op.targets.push_back({.matrix = matrix(type, shape.width, width), .output = outputs.back()});
  }
  ops.emplace_back(op);
  return outputs;
}

ops::Activation RandomProgram::select(ops::Activation input) {
  const ops::Activation output = activation((*this)[input].width, ops::Rows::kOutputs);
  ops.emplace_back(ops::SelectOutputs{.input = input, .output = output});
  return output;
}

void RandomProgram::use_rope(ops::Rope::Pairing pairing, int pairs) {
  rope = {.pairing = pairing, .magnitude = 1.1F};
  for (int j = 0; j < pairs; ++j) rope.frequencies.push_back(std::pow(1e4F, -1.0F * j / pairs));
}

ops::Activation RandomProgram::attend(ops::Activation queries, ops::Activation keys, ops::Activation values,
                                      bool normed) {
  const auto head_norm = [&] { return normed ? std::optional(norm(attention.head_size)) : std::nullopt; };
  const int width = attention.heads * attention.head_size;
  const ops::Activation output = activation(width, (*this)[queries].rows);
  ops.emplace_back(
      ops::CacheKeysValues{.layer = attention.layers, .keys = keys, .values = values, .key_norm = head_norm()});
  ops.emplace_back(ops::Attend{.layer = attention.layers++,
                               .queries = queries,
                               .query_norm = head_norm(),
                               .gated = (*this)[queries].width > width,
                               .output = output});
  return output;
}

ops::Activation RandomProgram::recur(ops::Activation mixed, ops::Activation gate, ops::Activation alpha,
                                     ops::Activation beta) {
  const int heads = delta_net.value_heads;
  const ops::Activation output = activation(heads * delta_net.head_size);
  ops.emplace_back(ops::DeltaNet{.layer = delta_net.layers++,
                                 .mixed = mixed,
                                 .gate = gate,
                                 .alpha = alpha,
                                 .beta = beta,
                                 .conv = matrix(WeightType::kF32, delta_net.conv_taps, delta_net.channels()),
                                 .decay_rate = floats(heads, uniform(heads, -1, -0.1F)),
                                 .alpha_bias = floats(heads, uniform(heads, -5, 0)),
                                 .output_norm = norm(delta_net.head_size),
                                 .output = output});
  return output;
}

ops::Experts::FeedForward RandomProgram::feed_forward(std::array<WeightType, 3> types, int width, int hidden,
                                                      int experts) {
  const auto matrices = [&](WeightType type, int columns, int rows) {
    return ops::Experts::Matrices{.weight = matrix(type, columns, rows * experts), .rows = rows, .stride = rows};
  };
  return {.gate = matrices(types[0], width, hidden),
          .up = matrices(types[1], width, hidden),
          .down = matrices(types[2], hidden, width)};
}

}  // namespace brasa::check
