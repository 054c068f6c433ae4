#pragma once

#include <chrono>
#include <memory>

#include "api/field.h"
#include "engine/generation.h"
#include "tokenizer/tokenizer.h"

namespace brasa {

// How editors keep a completion short. Zero is no limit.
struct LineLimits {
  int least_indent = 0;                 // it ends before a new line that starts with fewer spaces and tabs
  std::chrono::milliseconds time = {};  // it ends with the first line that ends later than this after its first token
};

// From `n_indent` and `t_max_predict_ms`.
LineLimits read_line_limits(const Field& body);

// A listener that passes everything on until a limit is met, and then finishes with FinishReason::kLimit.
std::shared_ptr<Listener> limit_lines(std::shared_ptr<Listener> listener, LineLimits limits,
                                      const Tokenizer& tokenizer);

}  // namespace brasa
