#include "backends/cpu/projection.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace brasa::cpu {

Matrix::Matrix(const Tensor& tensor, const Kernels& kernels)
    : tensor_(&tensor),
      kernel_(&kernels.product(tensor.type)),
      rows_(static_cast<int>(tensor.rows())),
      columns_(round_up(static_cast<int>(tensor.columns()), kernel_->block_columns)),
      row_bytes_(format_of(tensor.type).bytes(columns_)),
      first_copied_strip_(columns_ == tensor.columns() ? rows_ / kStripRows : 0),
      copy_((strips() - first_copied_strip_) * row_bytes_ * kStripRows) {
  const int first_row = first_copied_strip_ * kStripRows;
  for (int row = first_row; row < rows_; ++row) {
    std::copy_n(&tensor.data[row * tensor.row_bytes()], tensor.row_bytes(), &copy_[(row - first_row) * row_bytes_]);
  }
}

int Matrix::strips() const { return divide_up(rows_, kStripRows); }

int Matrix::rows_in(int strip) const { return std::min(kStripRows, rows_ - strip * kStripRows); }

Strip Matrix::strip(int index) const {
  const size_t strip_bytes = row_bytes_ * kStripRows;
  const std::byte* data = index < first_copied_strip_ ? &tensor_->data[index * strip_bytes]
                                                      : &copy_[(index - first_copied_strip_) * strip_bytes];
  return {.data = data, .row_bytes = row_bytes_, .columns = columns_};
}

Matrix Projector::matrix(ops::Weight weight, ops::Activation input) {
  Matrix prepared(workspace_.program()[weight], workspace_.kernels());
  const Encoding* encoding = prepared.kernel().encoding;
  const int width = workspace_.program()[input].width;
  const size_t token_bytes = divide_up(width, encoding->chunk_columns) * encoding->chunk_bytes;
  encoded_[encoding].bytes = std::max(encoded_[encoding].bytes, token_bytes * workspace_.most_rows(input));
  widest_input_ = std::max(widest_input_, width);
  return prepared;
}

Projection Projector::prepare(const ops::Project& op) {
  Projection projection = {.input = op.input, .norm = {workspace_, op.norm}};
  for (const auto& target : op.targets) {
    projection.targets.push_back(
        {.matrix = matrix(target.matrix, op.input), .bias = workspace_.floats(target.bias), .output = target.output});
  }
  return projection;
}

Projection Projector::prepare(const ops::ProjectGated& op) {
  return {.input = op.input,
          .norm = {workspace_, op.norm},
          .targets = {{.matrix = matrix(op.gate, op.input), .up = matrix(op.up, op.input), .output = op.output}}};
}

Projection Projector::prepare(const ops::ProjectAdd& op) {
  return {.input = op.input,
          .targets = {{.matrix = matrix(op.matrix, op.input),
                       .bias = workspace_.floats(op.bias),
                       .add = true,
                       .output = op.residual}}};
}

void Projector::reserve_scratch() {
  for (auto& [encoding, encoded] : encoded_) encoded.chunks = workspace_.scratch<std::byte>(encoded.bytes);
  normed_ = workspace_.scratch_by_thread(widest_input_);
  for (Buffer& sums : sums_) sums = workspace_.scratch_by_thread(workspace_.batch_tokens() * kStripRows);
}

void Projector::encode(const Projection& projection, int tokens, Buffer input) {
  for (auto& [encoding, encoded] : encoded_) {
    encoded.wanted = std::ranges::any_of(projection.targets, [&](const Projection::Target& target) {
      return target.matrix.kernel().encoding == encoding || (target.up && target.up->kernel().encoding == encoding);
    });
  }
  constexpr int kTaskTokens = 4;
  const size_t width = workspace_.program()[projection.input].width;
  workspace_.pool().run(divide_up(tokens, kTaskTokens), [&](int task, int thread) {
    for (int token = task * kTaskTokens; token < std::min(tokens, (task + 1) * kTaskTokens); ++token) {
      std::span<const float> values(input[token], width);
      if (projection.norm.weight != nullptr) {
        projection.norm.apply(workspace_.kernels(), values, normed_[thread]);
        values = {normed_[thread], width};
      }
      for (const auto& [encoding, encoded] : encoded_) {
        const size_t chunk_bytes = encoding->chunk_bytes;
        if (encoded.wanted) encoding->encode(values, encoded.chunks + token * chunk_bytes, tokens * chunk_bytes);
      }
    }
  });
}

void Projector::multiply(const Matrix& matrix, int strip, int tokens, float* sums) const {
  matrix.kernel().multiply(matrix.strip(strip), encoded_.at(matrix.kernel().encoding).chunks, tokens, sums);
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
    multiply(target->matrix, strip, tokens, sums_[0][thread]);
    if (const auto& up = target->up) {
      multiply(*up, strip, tokens, sums_[1][thread]);
      kernels.store_gated_sums(sums_[0][thread], sums_[1][thread], tokens, rows, output);
    } else {
      const float* bias = target->bias != nullptr ? target->bias + first_row : nullptr;
      kernels.store_sums(sums_[0][thread], tokens, rows, bias, target->add, output);
    }
  });
}

}  // namespace brasa::cpu
