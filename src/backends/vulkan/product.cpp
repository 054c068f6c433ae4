#include "backends/vulkan/product.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"

namespace brasa::vulkan {
namespace {

constexpr size_t kMostOutputs = 4;

// Which row of which range a matrix's row is. A row past the range's end is padding.
struct Origin {
  size_t range;
  uint32_t row;
};
using OriginOf = std::function<Origin(uint32_t row)>;

Region add_affine(Workspace& workspace, const std::vector<RowRange>& ranges, const OriginOf& origin_of,
                  const Matrix& matrix) {
  if (std::ranges::all_of(ranges, [](const RowRange& range) { return range.scales.empty() && !range.bias; })) return {};
  const auto fill = [=, &program = workspace.program](std::span<float> pairs) {
    for (size_t index = 0; index < ranges.size(); ++index) {
      const RowRange& range = ranges[index];
      std::vector<float> scales(matrix.experts, 1);
      for (const ops::Weight scale : range.scales) {
        std::ranges::transform(scales, program[scale].to_floats(), scales.begin(), std::multiplies());
      }
      const auto biases = range.bias ? program[*range.bias].to_floats() : std::vector<float>(range.matrices.rows);
      for (size_t at = 0; 2 * at < pairs.size(); ++at) {
        const Origin origin = origin_of(at % matrix.rows);
        if (origin.range != index || origin.row >= biases.size()) continue;
        pairs[2 * at] = scales[at / matrix.rows];
        pairs[2 * at + 1] = biases[origin.row];
      }
    }
  };
  return workspace.weights.add_floats(2 * matrix.experts * matrix.rows, fill);
}

Product::Part add_part(Workspace& workspace, const std::vector<RowRange>& ranges, const OriginOf& origin_of,
                       uint32_t rows, uint32_t experts) {
  const Tensor& first = workspace.program[ranges.front().matrices.weight];
  const auto source = [=, &program = workspace.program, row_bytes = first.row_bytes()](uint32_t expert, uint32_t row) {
    const Origin origin = origin_of(row);
    const ops::Experts::Matrices& matrices = ranges[origin.range].matrices;
    if (origin.row >= matrices.rows) return std::span<const std::byte>();
    const size_t stored_row = matrices.first_row + size_t{expert} * matrices.stride + origin.row;
    return program[matrices.weight].data.subspan(stored_row * row_bytes, row_bytes);
  };
  const Matrix matrix = workspace.weights.add({.format = &gpu_format(first.type),
                                               .columns = static_cast<uint32_t>(first.columns()),
                                               .rows = rows,
                                               .experts = experts},
                                              source);
  return {.matrix = matrix, .affine = add_affine(workspace, ranges, origin_of, matrix)};
}

// Shaders finish rows in pairs, so each target starts at an even row.
Product::Part stack(Workspace& workspace, const std::vector<Target>& targets, uint32_t experts) {
  std::vector<RowRange> ranges;
  std::vector<Product::Output> outputs;
  uint32_t rows = 0;
  for (const Target& target : targets) {
    ranges.push_back(target.rows);
    outputs.push_back(
        {.first_row = rows, .region = target.output, .width = static_cast<uint32_t>(target.rows.matrices.rows)});
    rows += round_up(outputs.back().width, 2);
  }
  const auto origin_of = [outputs](uint32_t row) {
    const size_t range = std::ranges::upper_bound(outputs, row, {}, &Product::Output::first_row) - outputs.begin() - 1;
    return Origin{.range = range, .row = row - outputs[range].first_row};
  };
  Product::Part part = add_part(workspace, ranges, origin_of, rows, experts);
  part.outputs = outputs;
  return part;
}

Product named(Product product) {
  for (const Product::Part& part : product.parts) {
    product.name += std::format("{}{} {}x{}", product.name.empty() ? "" : " + ",
                                format_of(part.matrix.format->type).name, part.matrix.columns, part.matrix.rows);
  }
  if (const uint32_t experts = product.parts.front().matrix.experts; experts > 1)
    product.name += std::format("x{}", experts);
  return product;
}

}  // namespace

RowRange::RowRange(const ops::Program& program, ops::Weight weight, std::optional<ops::Weight> own_bias)
    : RowRange(program, {.weight = weight, .rows = static_cast<int>(program[weight].rows())}) {
  bias = own_bias;
}

RowRange::RowRange(const ops::Program& program, const ops::Experts::Matrices& own_matrices) : matrices(own_matrices) {
  if (const auto scale = program.scale_of(matrices.weight)) scales.push_back(*scale);
}

Product plan_product(Workspace& workspace, Region input, const DeviceNorm& norm, const std::vector<Target>& targets,
                     uint32_t experts) {
  const auto type_of = [&](const Target& target) { return workspace.program[target.rows.matrices.weight].type; };
  std::vector<std::vector<Target>> groups;
  for (const Target& target : targets) {
    const auto group = std::ranges::find_if(groups, [&](const auto& others) {
      return type_of(others[0]) == type_of(target) && others.size() < kMostOutputs;
    });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(target);
  }
  Product product = {.input = input, .norm = norm};
  for (const auto& group : groups) product.parts.push_back(stack(workspace, group, experts));
  return named(std::move(product));
}

Product plan_gated_product(Workspace& workspace, Region input, const DeviceNorm& norm, const RowRange& gate,
                           const RowRange& up, Region output, uint32_t experts) {
  Product product = {.input = input, .norm = norm};
  if (workspace.program[gate.matrices.weight].type == workspace.program[up.matrices.weight].type) {
    const auto alternating = [](uint32_t row) { return Origin{.range = row % 2, .row = row / 2}; };
    product.parts = {add_part(workspace, {gate, up}, alternating, 2 * gate.matrices.rows, experts)};
    product.parts[0].outputs = {{.region = output, .width = static_cast<uint32_t>(gate.matrices.rows)}};
    product.parts[0].gating = Finish::kGatePairs;
  } else {
    for (const RowRange& rows : {gate, up})
      product.parts.push_back(stack(workspace, {{.rows = rows, .output = output}}, experts));
    product.parts[1].gating = Finish::kGateStored;
  }
  return named(std::move(product));
}

}  // namespace brasa::vulkan
