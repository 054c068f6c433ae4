// Norms, gates, rotation, and what follows a product.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/elementwise.cpp"
#include <hwy/foreach_target.h>

#include <cmath>

#include "backends/cpu/simd/entry_points-inl.h"
#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace brasa::cpu::HWY_NAMESPACE {

void store_sums(const float* sums, int tokens, int columns, const float* bias, bool add, Buffer output) {
  for (int token = 0; token < tokens; ++token, sums += kStripRows) {
    for_each_vector(columns, [&](size_t at, size_t lanes) BRASA_INLINE_LAMBDA {
      Floats value = load(sums + at);
      if (bias != nullptr) value = hn::Add(value, load(bias + at, lanes));
      if (add) value = hn::Add(value, load(output[token] + at, lanes));
      store(value, output[token] + at, lanes);
    });
  }
}

void store_gated_sums(const float* gate, const float* up, int tokens, int columns, Buffer output) {
  for (int token = 0; token < tokens; ++token, gate += kStripRows, up += kStripRows) {
    for_each_vector(columns, [&](size_t at, size_t lanes) BRASA_INLINE_LAMBDA {
      store(hn::Mul(silu(load(gate + at)), load(up + at)), output[token] + at, lanes);
    });
  }
}

void scatter_sums(const float* sums, std::span<const int> rows, const float* weights, int columns, Buffer output) {
  for (size_t token = 0; token < rows.size(); ++token, sums += kStripRows) {
    float* row = output[rows[token]];
    const Floats weight = splat(weights[token]);
    for_each_vector(columns, [&](size_t at, size_t lanes) BRASA_INLINE_LAMBDA {
      store(hn::MulAdd(load(sums + at), weight, load(row + at, lanes)), row + at, lanes);
    });
  }
}

void normalize(std::span<const float> input, const float* weight, float epsilon, float* output) {
  const Floats scale = splat(1 / std::sqrt(sum_of_squares(input) / input.size() + epsilon));
  for_each_vector(input.size(), [&](size_t at, size_t lanes) BRASA_INLINE_LAMBDA {
    store(hn::Mul(hn::Mul(load(&input[at], lanes), scale), load(weight + at, lanes)), output + at, lanes);
  });
}

void softmax(std::span<float> values) {
  Floats largest = splat(values[0]);
  for_each_vector(values.size(), [&](size_t at, size_t lanes) BRASA_INLINE_LAMBDA {
    largest = hn::Max(largest, hn::LoadNOr(largest, kFloats, &values[at], lanes));
  });
  largest = hn::MaxOfLanes(kFloats, largest);
  Floats sum = hn::Zero(kFloats);
  for_each_vector(values.size(), [&](size_t at, size_t lanes) BRASA_INLINE_LAMBDA {
    const Floats exponent = hn::Mul(hn::Sub(load(&values[at], lanes), largest), splat(std::numbers::log2e_v<float>));
    const Floats power = hn::IfThenElseZero(hn::FirstN(kFloats, lanes), power_of_two(exponent));
    store(power, &values[at], lanes);
    sum = hn::Add(sum, power);
  });
  const float inverse = 1 / hn::ReduceSum(kFloats, sum);
  for (float& value : values) value *= inverse;
}

void sigmoid(std::span<float> values) {
  for_each_vector(values.size(), [&](size_t at, size_t lanes) BRASA_INLINE_LAMBDA {
    store(times_sigmoid(splat(1), load(&values[at], lanes)), &values[at], lanes);
  });
}

void gate_by_silu(std::span<float> values, const float* gate) {
  for_each_vector(values.size(), [&](size_t at, size_t lanes) BRASA_INLINE_LAMBDA {
    store(hn::Mul(load(&values[at], lanes), silu(load(gate + at, lanes))), &values[at], lanes);
  });
}

void gate_by_sigmoid(std::span<float> values, const float* gate) {
  for_each_vector(values.size(), [&](size_t at, size_t lanes) BRASA_INLINE_LAMBDA {
    store(times_sigmoid(load(&values[at], lanes), load(gate + at, lanes)), &values[at], lanes);
  });
}

// Plain loops: the compiler vectorizes them for the target.
void rotate(std::span<float> head, std::span<const float> turns, bool adjacent, float scale) {
  const size_t pairs = turns.size() / 2;
  const auto turn = [&](size_t pair, float& x, float& y) BRASA_INLINE_LAMBDA {
    const float cosine = turns[pair];
    const float sine = turns[pairs + pair];
    const float turned_x = x * cosine - y * sine;
    y = x * sine + y * cosine;
    x = turned_x;
  };
  if (adjacent) {
    for (size_t pair = 0; pair < pairs; ++pair) turn(pair, head[2 * pair], head[2 * pair + 1]);
  } else {
    for (size_t pair = 0; pair < pairs; ++pair) turn(pair, head[pair], head[pairs + pair]);
  }
  for (float& value : head) value *= scale;
}

}  // namespace brasa::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
