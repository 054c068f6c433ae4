#pragma once

#include <gtest/gtest.h>

#include <cmath>

#include "cpu/programs.h"
#include "ops/reference.h"

// Programs of random operations, and their check against the scalar definitions.
namespace brasa::cpu {

using ops::Activation;
using Pairing = ops::Rope::Pairing;

inline constexpr int kVocabulary = 101;
inline constexpr CacheTypes kIntegerCache = {.keys = CacheType::kI16, .values = CacheType::kI16};
inline constexpr CacheTypes kHalfCache = {.keys = CacheType::kF16, .values = CacheType::kF16};

// Tolerances are fractions of the expected logits' root mean square. A float is rounded by 6e-8 and a half by 5e-4;
// sums, exponentials of scores and the worst of many values each take a few times that.
inline constexpr double kFloatTolerance = 5e-5;
inline constexpr double kHalfTolerance = 1.5e-2;

inline bool all_finite(const Floats& values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

// Adds operations with random weights, whose outputs have a deviation near 1.
class RandomProgram : public TestProgram {
 public:
  Activation input(int width, float deviation = 1, WeightType type = WeightType::kF32) {
    return embed(width, random.normals(kVocabulary * width, deviation), type);
  }

  // The epsilon is large enough to be missed.
  ops::Norm norm(int width, float gain = 1) {
    return {.weight = weight(width, random.uniforms(width, gain / 2, gain * 1.5F)), .epsilon = 0.01F};
  }
  ops::Weight bias(int width) { return weight(width, random.normals(width)); }
  ops::Weight matrix(Activation from, int rows, WeightType type = WeightType::kF32) {
    return weight(width_of(from), random.normals(rows * width_of(from), 1 / std::sqrt(width_of(from))), type);
  }

  Activation project(Activation from, int width, WeightType type) {
    const Activation output = beside(from, width);
    ops.emplace_back(
        ops::Project{.input = from,
                     .norm = norm(width_of(from)),
                     .targets = {{.matrix = matrix(from, width, type), .bias = bias(width), .output = output}}});
    return output;
  }

  void add(Activation from, Activation residual, WeightType type) {
    ops.emplace_back(
        ops::ProjectAdd{.input = from, .matrix = matrix(from, width_of(residual), type), .residual = residual});
  }

  Activation gated(Activation from, const ops::Norm& input_norm, int width, WeightType gate, WeightType up) {
    const Activation output = beside(from, width);
    ops.emplace_back(ops::ProjectGated{.input = from,
                                       .norm = input_norm,
                                       .gate = matrix(from, width, gate),
                                       .up = matrix(from, width, up),
                                       .output = output});
    return output;
  }

  // The frequencies have few bits, so that angles are exact in single precision too.
  void set_rope(Pairing pairing, int pairs, float magnitude = 1) {
    rope = {.pairing = pairing, .magnitude = magnitude};
    for (int pair = 0; pair < pairs; ++pair) {
      rope.frequencies.push_back(std::ceil(1024 * std::pow(1000.0F, -1.0F * pair / pairs)) / 1024);
    }
  }

  // Scores get a deviation of `sharpness` from the norms, if there are any.
  Activation attend(Activation queries, Activation keys, Activation values, bool normed, float sharpness = 3) {
    ops::CacheKeysValues cache = {.layer = attention.layers++, .keys = keys, .values = values};
    const int width = attention.heads * attention.head_size;
    ops::Attend op = {
        .layer = cache.layer, .queries = queries, .gated = width_of(queries) > width, .output = beside(queries, width)};
    if (normed) {
      cache.key_norm = norm(attention.head_size);
      op.query_norm = norm(attention.head_size, sharpness);
    }
    ops.insert(ops.end(), {cache, op});
    return op.output;
  }

  // source(width) makes each input. Decays are slow, so that a token is felt long after.
  Activation recur(const auto& source) {
    const auto [layers, key_heads, heads, size, taps] = delta_net;
    const ops::DeltaNet op = {.layer = delta_net.layers++,
                              .mixed = source(delta_net.channels()),
                              .gate = source(heads * size),
                              .alpha = source(heads),
                              .beta = source(heads),
                              .conv = weight(taps, random.normals(taps * delta_net.channels(), 0.5F)),
                              .decay_rate = weight(heads, random.uniforms(heads, -0.1F, -0.01F)),
                              .alpha_bias = bias(heads),
                              .output_norm = norm(size),
                              .output = activation(heads * size)};
    ops.emplace_back(op);
    return op.output;
  }

  int width_of(Activation of) const { return (*this)[of].width; }
  Activation beside(Activation other, int width) { return activation(width, (*this)[other].rows); }

  Random random;
};

struct AttentionCase {
  const char* name;
  int kv_heads = 2;
  int group = 1;
  int head_size = 16;
  int length = kPageTokens + 7;
  Pairing pairing = Pairing::kHalves;
  int rotated = head_size;
  float magnitude = 1;
  bool normed = false;
  bool gated = false;
  float sharpness = 3;  // the deviation of the scores: a few positions get most of the weight
};

inline RandomProgram attention_program(const AttentionCase& test, ops::Rows rows = ops::Rows::kAll) {
  RandomProgram program;
  program.attention = {.heads = test.kv_heads * test.group, .kv_heads = test.kv_heads, .head_size = test.head_size};
  program.set_rope(test.pairing, test.rotated / 2, test.magnitude);
  const int width = test.kv_heads * test.head_size;
  Activation queries = program.input(width * test.group * (test.gated ? 2 : 1), test.sharpness);
  if (rows == ops::Rows::kOutputs) queries = program.select(queries);
  const Activation keys = program.input(width);
  const Activation output = program.attend(queries, keys, program.input(width), test.normed, test.sharpness);
  program.logits = rows == ops::Rows::kAll ? program.select(output) : output;
  return program;
}

// A sequence of random tokens and the logits that the scalar definitions give it.
class Reference {
 public:
  Reference(const ops::Program& program, int length)
      : program_(program),
        tokens_(Random().tokens(length, kVocabulary)),
        logits_(ops::run_reference(program, tokens_)) {}

  void expect(const RunOptions& options = {}, double tolerance = kFloatTolerance) const {
    const size_t width = program_.vocabulary_size();
    const auto expected = std::span(logits_).last(std::min<size_t>(options.outputs, tokens_.size()) * width);
    const double typical = root_mean_square(logits_);
    ASSERT_GT(typical, 0);
    for (const Kernels* kernels : supported_kernels()) {
      const Floats actual = run_sequence(program_, *kernels, tokens_, options);
      ASSERT_EQ(actual.size(), expected.size());
      for (size_t i = 0; i < actual.size(); ++i) {
        ASSERT_NEAR(actual[i], expected[i], tolerance * typical)
            << std::format("{}, {} threads, chunks of {}: output {}, column {}", kernels->name, options.threads,
                           options.chunk, i / width, i % width);
      }
    }
  }

 private:
  const ops::Program& program_;
  std::vector<Token> tokens_;
  Floats logits_;
};

}  // namespace brasa::cpu
