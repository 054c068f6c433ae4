#include "ops/activation_layout.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace brasa::ops {
namespace {

constexpr int kMostOperands = 5;

// An operation of each kind, on as many of `operands` as it takes. Drops the others.
Op operation(int kind, std::vector<Activation>& operands) {
  const auto a = operands;
  const std::pair<Op, int> choices[] = {
      {Embed{.output = a[0]}, 1},
      {Project{.input = a[0], .targets = {{.output = a[1]}, {.output = a[2]}, {.output = a[3]}}}, 4},
      {ProjectGated{.input = a[0], .output = a[1]}, 2},
      {ProjectAdd{.input = a[0], .residual = a[1]}, 2},
      {Normalize{.values = a[0]}, 1},
      {Experts{.residual = a[0]}, 1},
      {SelectOutputs{.input = a[0], .output = a[1]}, 2},
      {CacheKeysValues{.keys = a[0], .values = a[1]}, 2},
      {Attend{.queries = a[0], .output = a[1]}, 2},
      {DeltaNet{.mixed = a[0], .gate = a[1], .alpha = a[2], .beta = a[3], .output = a[4]}, 5},
  };
  static_assert(std::extent_v<decltype(choices)> == std::variant_size_v<Op>);
  operands.resize(choices[kind].second);
  return choices[kind].first;
}

ActivationLayout lay_out(const Program& program) {
  return lay_out_activations(program, [&](Activation activation) { return program[activation].width; });
}

// Plays the program on memory that records who wrote each cell. Every operation writes all its operands.
void expect_nothing_overwritten(const Program& program, const std::vector<std::vector<Activation>>& steps) {
  const ActivationLayout layout = lay_out(program);
  std::vector<Activation> memory(layout.size);
  const auto cells = [&](Activation activation) {
    return std::span(memory).subspan(layout.offsets[static_cast<int>(activation)], program[activation].width);
  };
  const auto intact = [&](Activation activation) {
    return std::ranges::count(cells(activation), activation) == program[activation].width;
  };
  std::vector<bool> written(program.activations.size());
  for (const auto& operands : steps) {
    for (const Activation operand : operands) {
      const int index = static_cast<int>(operand);
      ASSERT_LE(layout.offsets[index] + program[operand].width, layout.size);
      ASSERT_TRUE(!written[index] || intact(operand));
      written[index] = true;
    }
    for (const Activation operand : operands) std::ranges::fill(cells(operand), operand);
    ASSERT_TRUE(std::ranges::all_of(operands, intact));
  }
  ASSERT_TRUE(intact(program.logits));
}

TEST(LayOutActivations, NeverOverwritesAValueThatIsStillNeeded) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    std::mt19937 random(seed);
    Program program;
    std::vector<Activation> all;
    for (int index = kMostOperands + random() % 30; index > 0; --index) {
      all.push_back(Activation(program.activations.size()));
      program.activations.push_back({.width = 1 + static_cast<int>(random() % 9)});
    }
    std::vector<std::vector<Activation>> steps(1 + random() % 25);
    for (auto& operands : steps) {
      std::ranges::shuffle(all, random);
      operands = all;
      program.ops.push_back(operation(random() % std::variant_size_v<Op>, operands));
    }
    program.logits = steps[random() % steps.size()].back();
    ASSERT_NO_FATAL_FAILURE(expect_nothing_overwritten(program, steps)) << "seed " << seed;
  }
}

TEST(LayOutActivations, GivesEveryLayerTheSameMemory) {
  constexpr int kResidualWidth = 10;
  constexpr int kHiddenWidth = 30;
  const Activation residual{0};
  Program program = {
      .activations = {{.width = kResidualWidth}}, .ops = {Embed{.output = residual}}, .logits = residual};
  for (int layer = 1; layer <= 20; ++layer) {
    program.activations.push_back({.width = kHiddenWidth});
    program.ops.emplace_back(ProjectGated{.input = residual, .output = Activation{layer}});
    program.ops.emplace_back(ProjectAdd{.input = Activation{layer}, .residual = residual});
  }
  EXPECT_EQ(lay_out(program).size, kResidualWidth + kHiddenWidth);
}

TEST(LayOutActivations, FillsAGapThatFitsExactly) {
  const Program program = {.activations = {{.width = 8}, {.width = 3}, {.width = 8}},
                           .ops = {SelectOutputs{.input = Activation{0}, .output = Activation{1}},
                                   SelectOutputs{.input = Activation{1}, .output = Activation{2}}},
                           .logits = Activation{2}};
  EXPECT_EQ(lay_out(program).size, 8 + 3);
}

}  // namespace
}  // namespace brasa::ops
