#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "backends/cpu/backend.h"
#include "base/arithmetic.h"
#include "base/error.h"
#include "base/memory.h"
#include "weights/random_blocks.h"

// Small programs with random weights, and a plain way to run them.
namespace brasa::cpu {

using Floats = std::vector<float>;

// The same numbers in every run.
class Random {
 public:
  explicit Random(unsigned seed = 1) : engine_(seed) {}

  int between(int lowest, int highest) { return std::uniform_int_distribution(lowest, highest)(engine_); }
  float uniform(float lowest, float highest) { return std::uniform_real_distribution(lowest, highest)(engine_); }
  float sign() { return between(0, 1) == 0 ? -1 : 1; }
  void shuffle(auto& values) { std::ranges::shuffle(values, engine_); }

  Floats uniforms(size_t count, float lowest, float highest) {
    Floats values(count);
    for (float& value : values) value = uniform(lowest, highest);
    return values;
  }

  Floats normals(size_t count, float deviation = 1) {
    std::normal_distribution<float> normal(0, deviation);
    Floats values(count);
    for (float& value : values) value = normal(engine_);
    return values;
  }

  // Integers with ±127 among every 32, so that rounding them to 8 bits changes nothing.
  Floats codes(size_t count) {
    Floats values(count);
    for (float& value : values) value = between(-126, 126);
    for (size_t at = 0; at + 32 <= count; at += 32) values[at + between(0, 31)] = 127 * sign();
    return values;
  }

  std::vector<Token> tokens(size_t count, int vocabulary) {
    std::vector<Token> values(count);
    for (Token& value : values) value = between(0, vocabulary - 1);
    return values;
  }

 private:
  std::mt19937 engine_;
};

inline double root_mean_square(std::span<const float> values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) / values.size());
}

// A format that Brasa only reads gets other values, of the same magnitude.
inline std::vector<std::byte> quantized(WeightType type, std::span<const float> values) {
  if (format_of(type).quantize == nullptr) return random_blocks(type, values.size(), root_mean_square(values));
  std::vector<std::byte> bytes(format_of(type).bytes(values.size()));
  format_of(type).quantize(values, bytes.data());
  return bytes;
}

// A program that owns its weights.
class TestProgram : public ops::Program {
 public:
  // The bytes end at a page that cannot be read, as a file's last tensor may.
  ops::Weight weight(WeightType type, int columns, std::span<const std::byte> bytes) {
    const size_t page = sysconf(_SC_PAGESIZE);
    const size_t readable = round_up(bytes.size(), page);
    std::byte* end = memory_.emplace_back(Mapping::of_zeros(readable + page)).data() + readable;
    if (mprotect(end, page, PROT_NONE) != 0) throw_system_error("cannot protect a page");
    std::ranges::copy_backward(bytes, end);
    const auto rows = static_cast<int64_t>(bytes.size() / format_of(type).bytes(columns));
    weights.push_back({.type = type, .shape = {columns, rows}, .data = {end - bytes.size(), end}});
    return ops::Weight(weights.size() - 1);
  }

  ops::Weight weight(int columns, const Floats& values, WeightType type = WeightType::kF32) {
    return weight(type, columns, quantized(type, values));
  }

  ops::Activation activation(int width, ops::Rows rows = ops::Rows::kAll) {
    activations.push_back({.width = width, .rows = rows});
    return ops::Activation(activations.size() - 1);
  }

  // Token t stands for row t of `table`. This is how a test gives an operation the input it wants.
  ops::Activation embed(int width, const Floats& table, WeightType type = WeightType::kF32) {
    const ops::Activation output = activation(width);
    ops.emplace_back(ops::Embed{.table = weight(width, table, type), .output = output});
    return output;
  }

  ops::Activation select(ops::Activation input) {
    const ops::Activation output = activation((*this)[input].width, ops::Rows::kOutputs);
    ops.emplace_back(ops::SelectOutputs{.input = input, .output = output});
    return output;
  }

 private:
  std::vector<Mapping> memory_;
};

// Sets every bit of the pages and states, which makes each element a NaN.
inline void soil(Backend& backend, int pages, int states) {
  for (PageId page = 0; page < pages; ++page) std::ranges::fill(backend.page(page), std::byte{0xFF});
  for (StateId state = 0; state < states; ++state) std::ranges::fill(backend.state(state), std::byte{0xFF});
}

struct RunOptions {
  int threads = 1;
  int chunk = 1 << 20;    // tokens in a pass
  int outputs = 1 << 20;  // how many of the sequence's last tokens get logits
  CacheTypes cache = {.keys = CacheType::kF32, .values = CacheType::kF32};
};

// The logits of one sequence, [outputs][vocabulary].
inline Floats run_sequence(const ops::Program& program, const Kernels& kernels, std::span<const Token> tokens,
                           const RunOptions& options = {}) {
  const int length = static_cast<int>(tokens.size());
  const int chunk = std::min(options.chunk, length);
  std::vector<PageId> pages(divide_up(length, kPageTokens));
  std::iota(pages.rbegin(), pages.rend(), 0);
  Backend backend(program, {.batch_tokens = chunk, .batch_outputs = std::min(chunk, options.outputs)}, options.cache,
                  kernels, options.threads);
  backend.load(static_cast<int>(pages.size()), 1);
  soil(backend, static_cast<int>(pages.size()), 1);
  Floats logits;
  for (int position = 0; position < length; position += chunk) {
    const int count = std::min(chunk, length - position);
    const Batch::Sequence sequence = {.tokens = tokens.subspan(position, count),
                                      .position = position,
                                      .pages = pages,
                                      .state = 0,
                                      .outputs = std::clamp(options.outputs - (length - position - count), 0, count)};
    const auto rows = backend.run({.sequences = {sequence}});
    logits.insert(logits.end(), rows.begin(), rows.end());
  }
  return logits;
}

// Stricter than ==, which takes -0 for 0.
inline bool same_bits(std::span<const float> a, std::span<const float> b) {
  return std::ranges::equal(std::as_bytes(a), std::as_bytes(b));
}

}  // namespace brasa::cpu
