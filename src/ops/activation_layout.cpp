#include "ops/activation_layout.h"

#include <algorithm>
#include <map>

namespace brasa::ops {
namespace {

using Operands = std::vector<Activation>;

Operands operands(const Embed& op) { return {op.output}; }
Operands operands(const ProjectGated& op) { return {op.input, op.output}; }
Operands operands(const ProjectAdd& op) { return {op.input, op.residual}; }
Operands operands(const Normalize& op) { return {op.values}; }
Operands operands(const Experts& op) { return {op.residual}; }
Operands operands(const SelectOutputs& op) { return {op.input, op.output}; }
Operands operands(const CacheKeysValues& op) { return {op.keys, op.values}; }
Operands operands(const Attend& op) { return {op.queries, op.output}; }
Operands operands(const DeltaNet& op) { return {op.mixed, op.gate, op.alpha, op.beta, op.output}; }
Operands operands(const Project& op) {
  Operands all = {op.input};
  for (const auto& target : op.targets) all.push_back(target.output);
  return all;
}

}  // namespace

ActivationLayout lay_out_activations(const Program& program, const std::function<size_t(Activation)>& size_of) {
  std::vector<Operands> steps;
  std::map<Activation, size_t> last_step;
  for (const Op& op : program.ops) {
    steps.push_back(std::visit([](const auto& typed) { return operands(typed); }, op));
    for (const Activation activation : steps.back()) last_step[activation] = steps.size() - 1;
  }
  last_step[program.logits] = steps.size();

  ActivationLayout layout{.offsets = std::vector<size_t>(program.activations.size())};
  std::multimap<size_t, Activation> live;  // by offset
  for (size_t step = 0; step < steps.size(); ++step) {
    std::erase_if(live, [&](const auto& entry) { return last_step[entry.second] < step; });
    for (const Activation activation : steps[step]) {
      if (std::ranges::any_of(live, [&](const auto& entry) { return entry.second == activation; })) continue;
      size_t offset = 0;
      for (const auto& [start, other] : live) {
        if (offset + size_of(activation) <= start) break;
        offset = start + size_of(other);
      }
      live.emplace(offset, activation);
      layout.offsets[static_cast<int>(activation)] = offset;
      layout.size = std::max(layout.size, offset + size_of(activation));
    }
  }
  return layout;
}

}  // namespace brasa::ops
