#pragma once

#include <cstddef>

namespace brasa::jinja {

// A template comes with the model file and its input from a client, so neither may take unbounded time, memory or
// stack. Passing a limit is an Error that names it.

constexpr size_t kMaxSourceBytes = 1 << 20;
constexpr int kMaxSyntaxDepth = 256;       // blocks, brackets and chained operators
constexpr int kMaxValueDepth = 512;        // lists and dicts within each other
constexpr int kMaxEvaluationDepth = 2000;  // blocks and expressions under way, through all macro calls
constexpr int kMaxRangeSize = 100'000;     // as in Jinja2's sandbox

// What one rendering may use.
struct Limits {
  size_t steps = 200'000'000;       // one is an expression, a statement, an item visited or a few bytes read
  size_t memory_bytes = 1 << 30;    // all values made, whether still in use or not
  size_t string_bytes = 256 << 20;  // any one string, the result included; below 2 GiB
};

}  // namespace brasa::jinja
