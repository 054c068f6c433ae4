#pragma once

#include <deque>
#include <random>
#include <vector>

#include "ops/program.h"

namespace brasa::check {

// A program with random weights, which it owns. They are the same in every run.
class RandomProgram : public ops::Program {
 public:
  RandomProgram() = default;
  RandomProgram(RandomProgram&&) = default;

  std::vector<float> uniform(size_t count, float lowest, float highest);
  ops::Weight floats(int columns, const std::vector<float>& values);
  // Its products are about as large as their inputs.
  ops::Weight matrix(WeightType type, int columns, int rows);
  ops::Norm norm(int width) { return {.weight = floats(width, uniform(width, 0.5F, 1.5F)), .epsilon = 1e-6F}; }
  ops::Activation activation(int width, ops::Rows rows = ops::Rows::kAll);

  // Token t stands for row t of `table`.
  ops::Activation embed(int width, const std::vector<float>& table);
  // With one of these types for each width. Returns the outputs.
  std::vector<ops::Activation> project(ops::Activation input, std::span<const std::pair<WeightType, int>> targets);
  ops::Activation select(ops::Activation input);
  void use_rope(ops::Rope::Pairing pairing, int pairs);

  // These two add the operations of one layer, and return its output.
  ops::Activation attend(ops::Activation queries, ops::Activation keys, ops::Activation values, bool normed);
  ops::Activation recur(ops::Activation mixed, ops::Activation gate, ops::Activation alpha, ops::Activation beta);
  ops::Experts::FeedForward feed_forward(std::array<WeightType, 3> types, int width, int hidden, int experts);

  std::mt19937 engine;

 private:
  ops::Weight add(WeightType type, int columns, std::vector<std::byte> bytes);

  std::deque<std::vector<std::byte>> memory_;
};

}  // namespace brasa::check
