#pragma once

#include <span>
#include <vector>

#include "base/token.h"
#include "ops/program.h"

namespace brasa::ops {

// The definition of every operation: runs `program` on one whole sequence in plain scalar arithmetic, on dequantized
// weights and with no cache. Returns the logits of every position, [tokens][vocabulary]. Back ends are tested against
// it.
std::vector<float> run_reference(const Program& program, std::span<const Token> tokens);

}  // namespace brasa::ops
