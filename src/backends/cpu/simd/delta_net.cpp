// Gated DeltaNet's convolution and recurrence, token by token.
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/delta_net.cpp"
#include <hwy/foreach_target.h>

#include <algorithm>
#include <cmath>

#include "backends/cpu/simd/entry_points-inl.h"
#include "backends/cpu/simd/vectors-inl.h"
#include "ops/program.h"

HWY_BEFORE_NAMESPACE();
namespace brasa::cpu::HWY_NAMESPACE {
namespace {

// Each column of the state is a recurrence of its own. This many vectors of them go together.
constexpr int kVectors = 2;
constexpr int kTokensAhead = 4;

// Runs all tokens over kVectors · kLanes columns from `column`. The pass that updates the state for one token also
// reads it with the next token's key, so the state is crossed once a token.
HWY_INLINE void recur_columns(const Recurrence& run, int column) {
  float* const state = run.state + column / kStateStrip * kStateStrip * run.size + column % kStateStrip;
  const auto each = [](const auto& function) BRASA_INLINE_LAMBDA {
    for_each_in_tile<kVectors, 1>([&](int v, int) BRASA_INLINE_LAMBDA { function(v); });
  };

  Floats recalled[kVectors];  // Sᵀk, before the decay
  each([&](int v) BRASA_INLINE_LAMBDA { recalled[v] = hn::Zero(kFloats); });
  for (int k = 0; k < run.size; ++k) {
    each([&](int v) BRASA_INLINE_LAMBDA {
      recalled[v] = hn::MulAdd(load(state + k * kStateStrip + v * kLanes), splat(run.keys[0][k]), recalled[v]);
    });
  }

  for (int token = 0; token < run.tokens; ++token) {
    const float* query = run.queries[token];
    const float* key = run.keys[token];
    const float* next_key = run.keys[std::min(token + 1, run.tokens - 1)];
    const Floats decay = splat(run.decays[token]);
    Floats delta[kVectors];
    Floats output[kVectors];
    each([&](int v) BRASA_INLINE_LAMBDA {
      const Floats value = load(run.values[token] + column + v * kLanes);
      delta[v] = hn::Mul(hn::NegMulAdd(recalled[v], decay, value), splat(run.strengths[token]));
      recalled[v] = output[v] = hn::Zero(kFloats);
    });
    const int size = run.size;
    HWY_UNROLL(4)
    for (int k = 0; k < size; ++k) {
      const Floats written = splat(key[k]);
      const Floats asked = splat(query[k]);
      const Floats asked_next = splat(next_key[k]);
      each([&](int v) BRASA_INLINE_LAMBDA {
        float* cell = state + k * kStateStrip + v * kLanes;
        const Floats updated = hn::MulAdd(written, delta[v], hn::Mul(load(cell), decay));
        store(updated, cell);
        output[v] = hn::MulAdd(updated, asked, output[v]);
        recalled[v] = hn::MulAdd(updated, asked_next, recalled[v]);
      });
    }
    each([&](int v) BRASA_INLINE_LAMBDA { store(output[v], run.output[token] + column + v * kLanes); });
  }
}

}  // namespace

void convolve(const Convolution& convolution) {
  const auto [input, history, weights, output, tokens, channels, taps, length] = convolution;
  const auto input_at = [&](int token) { return token < 0 ? history[taps - 1 + token] : input[token]; };
  for (int token = 0; token < tokens; ++token) {
    float* row = output[token];
    // Inputs lie a whole activation apart, too far for the processor's prefetcher.
    const float* ahead = input[std::min(token + kTokensAhead, tokens - 1)];
    for (int at = 0; at < channels; at += kLanes) {
      __builtin_prefetch(ahead + at);
      Floats sum = hn::Zero(kFloats);
      for (int tap = 0; tap < taps; ++tap) {
        sum = hn::MulAdd(load(weights[tap] + at), load(input_at(token + 1 - taps + tap) + at), sum);
      }
      store(silu(sum), row + at);
    }
    if (length == 0) continue;
    const Floats scale = splat(length / std::sqrt(sum_of_squares({row, row + channels}) + ops::kUnitEpsilon));
    for (int at = 0; at < channels; at += kLanes) store(hn::Mul(load(row + at), scale), row + at);
  }
  for (int age = taps - 1; age > 0; --age) std::copy_n(input_at(tokens - age), channels, history[taps - 1 - age]);
}

void recur(const Recurrence& recurrence) {
  for (int column = 0; column < recurrence.size; column += kVectors * kLanes) recur_columns(recurrence, column);
}

}  // namespace brasa::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
