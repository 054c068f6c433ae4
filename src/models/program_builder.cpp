#include "models/program_builder.h"

#include <format>
#include <utility>

#include "base/error.h"

namespace brasa {
namespace {

// NVFP4 files carry it for engines that round activations to four bits too.
constexpr const char* kInputScale = ".input_scale";

std::string describe(const ProgramBuilder::Shape& shape) {
  std::string text;
  for (const int64_t size : shape) text += std::format("{}{}", text.empty() ? "" : ", ", size);
  return "[" + text + "]";
}

// GGUF does not tell [n] from [n, 1], and writers differ in which they store.
ProgramBuilder::Shape without_trailing_ones(ProgramBuilder::Shape shape) {
  while (shape.size() > 1 && shape.back() == 1) shape.pop_back();
  return shape;
}

}  // namespace

std::string in_block(int layer, std::string_view name) { return std::format("blk.{}.{}", layer, name); }

ProgramBuilder::ProgramBuilder(std::span<const Tensor> tensors) {
  for (const Tensor& tensor : tensors) offer(tensor);
}

void ProgramBuilder::offer(Tensor tensor) {
  const auto [entry, is_new] = tensors_.try_emplace(tensor.name);
  if (!is_new) throw Error("tensor {} is given twice", tensor.name);
  entry->second.tensor = std::move(tensor);
}

const Tensor& ProgramBuilder::tensor(const std::string& name, const Shape& shape) {
  if (!has(name)) throw Error("tensor {} is missing", name);
  Entry& entry = tensors_.at(name);
  if (without_trailing_ones(entry.tensor.shape) != without_trailing_ones(shape)) {
    throw Error("tensor {} has shape {}, but the hyperparameters call for {}", name, describe(entry.tensor.shape),
                describe(shape));
  }
  entry.accepted = true;
  return entry.tensor;
}

ops::Weight ProgramBuilder::weight(const std::string& name, const Shape& shape) {
  const Tensor& checked = tensor(name, shape);
  std::optional<ops::Weight>& index = tensors_.at(name).weight;
  if (!index) {
    index = static_cast<ops::Weight>(program_.weights.size());
    program_.weights.push_back(checked);
  }
  return *index;
}

std::optional<ops::Weight> ProgramBuilder::optional_weight(const std::string& name, const Shape& shape) {
  if (!has(name)) return std::nullopt;
  return weight(name, shape);
}

ops::Weight ProgramBuilder::matrix(const std::string& name, const Shape& shape) {
  const ops::Weight matrix = weight(name + ".weight", shape);
  if (const auto scale = optional_weight(name + ".scale", {shape.size() > 2 ? shape[2] : 1})) {
    program_.scales[matrix] = *scale;
  }
  skip(name + kInputScale);
  return matrix;
}

void ProgramBuilder::skip(const std::string& name) {
  if (has(name)) tensors_.at(name).accepted = true;
}

void ProgramBuilder::split(const std::string& fused, int inputs, std::span<const Part> parts) {
  int outputs = 0;
  for (const Part& part : parts) outputs += part.outputs;
  for (const std::string suffix : {".weight", ".bias"}) {
    if (!has(fused + suffix)) continue;
    const bool is_bias = suffix == ".bias";
    const auto shape = [&](int count) { return is_bias ? Shape{count} : Shape{inputs, count}; };
    const Tensor& whole = tensor(fused + suffix, shape(outputs));
    const WeightFormat& format = format_of(whole.type);
    if (is_bias && format.block_weights != 1) throw Error("tensor {} is quantized, which a bias cannot be", whole.name);
    std::span<const std::byte> rest = whole.data;
    for (const Part& part : parts) {
      const size_t bytes = part.outputs * format.bytes(is_bias ? 1 : inputs);
      offer({.name = part.name + suffix, .type = whole.type, .shape = shape(part.outputs), .data = rest.first(bytes)});
      rest = rest.subspan(bytes);
    }
  }
  skip(fused + kInputScale);
  if (!has(fused + ".scale")) return;
  Tensor scale = tensor(fused + ".scale", {1});
  for (const Part& part : parts) {
    scale.name = part.name + ".scale";
    offer(scale);
  }
}

void ProgramBuilder::skip_block(int layer) {
  const std::string prefix = in_block(layer, "");
  for (auto it = tensors_.lower_bound(prefix); it != tensors_.end() && it->first.starts_with(prefix); ++it) {
    it->second.accepted = true;
  }
}

ops::Activation ProgramBuilder::activation(int width, ops::Rows rows) {
  program_.activations.push_back({width, rows});
  return static_cast<ops::Activation>(program_.activations.size() - 1);
}

ops::Program ProgramBuilder::finish() && {
  for (const auto& [name, entry] : tensors_) {
    if (!entry.accepted) throw Error("tensor {} has no place in this model", name);
  }
  return std::move(program_);
}

}  // namespace brasa
