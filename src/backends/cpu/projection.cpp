#include "backends/cpu/projection.h"

#include <algorithm>

namespace brasa::cpu {

Matrix Projector::matrix(ops::Weight weight, Projection& projection) {
  Matrix prepared(workspace_, weight);
  const int width = workspace_.program()[projection.input].width;
  encoded_.require(prepared, width, workspace_.most_rows(projection.input), projection.encodings);
  widest_input_ = std::max(widest_input_, width);
  return prepared;
}

Projection Projector::prepare(const ops::Project& op) {
  Projection projection = {.input = op.input, .norm = {workspace_, op.norm}};
  for (const auto& target : op.targets) {
    projection.targets.push_back(
        {.matrix = matrix(target.matrix, projection), .bias = workspace_.floats(target.bias), .output = target.output});
  }
  return projection;
}

Projection Projector::prepare(const ops::ProjectGated& op) {
  Projection projection = {.input = op.input, .norm = {workspace_, op.norm}};
  projection.targets.push_back(
      {.matrix = matrix(op.gate, projection), .up = matrix(op.up, projection), .output = op.output});
  return projection;
}

Projection Projector::prepare(const ops::ProjectAdd& op) {
  Projection projection = {.input = op.input};
  projection.targets.push_back({.matrix = matrix(op.matrix, projection),
                                .bias = workspace_.floats(op.bias),
                                .add = true,
                                .output = op.residual});
  return projection;
}

void Projector::reserve_scratch() {
  encoded_.reserve(workspace_);
  normed_ = workspace_.scratch_by_thread(widest_input_);
  for (Buffer& sums : sums_) sums = workspace_.scratch_by_thread(workspace_.batch_tokens() * kStripRows);
}

void Projector::encode(const Projection& projection, int tokens, Buffer input) {
  constexpr int kTaskTokens = 4;
  const size_t width = workspace_.program()[projection.input].width;
  workspace_.pool().run_in_runs(tokens, kTaskTokens, [&](int token, int thread) {
    std::span<const float> values(input[token], width);
    if (projection.norm.weight != nullptr) {
      projection.norm.apply(workspace_.kernels(), values, normed_[thread]);
      values = {normed_[thread], width};
    }
    encoded_.encode(projection.encodings, values, {.count = tokens}, token);
  });
}

void Projector::run(const Projection& projection, int tokens, std::span<const Buffer> buffers) {
  if (tokens == 0) return;
  encode(projection, tokens, buffers[static_cast<int>(projection.input)]);
  int strips = 0;
  for (const auto& target : projection.targets) strips += target.matrix.strips();
  const Kernels& kernels = workspace_.kernels();
  workspace_.pool().run(strips, [&](int strip, int thread) {
    auto target = projection.targets.begin();
    for (; strip >= target->matrix.strips(); ++target) strip -= target->matrix.strips();
    const int first_row = strip * kStripRows;
    const int rows = target->matrix.rows_in(strip);
    const Buffer output = buffers[static_cast<int>(target->output)].from(0, first_row);
    const auto multiply = [&](const Matrix& matrix, float* sums) {
      matrix.multiply(strip, encoded_.chunks(matrix.encoding()), tokens, sums);
    };
    multiply(target->matrix, sums_[0][thread]);
    if (const auto& up = target->up) {
      multiply(*up, sums_[1][thread]);
      kernels.store_gated_sums(sums_[0][thread], sums_[1][thread], tokens, rows, output);
    } else {
      const float* bias = target->bias != nullptr ? target->bias + first_row : nullptr;
      kernels.store_sums(sums_[0][thread], tokens, rows, bias, target->add, output);
    }
  });
}

}  // namespace brasa::cpu
