#pragma once

#include "api/field.h"
#include "sampling/settings.h"
#include "tokenizer/tokenizer.h"

namespace brasa {

// The server's defaults, overridden by the sampler fields of a request.
SamplingSettings read_sampling(const Field& body, const SamplingSettings& defaults, const Tokenizer& tokenizer);

// Asks for log-probabilities, with as many alternatives as a dialect's own name for `n_probs` says.
void read_logprob_count(const Field& count, SamplingSettings& settings);

// The settings under the names that a request gives them.
Json sampling_json(const SamplingSettings& settings);

}  // namespace brasa
