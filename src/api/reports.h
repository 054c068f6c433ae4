#pragma once

#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string_view>

#include "chat/event.h"
#include "engine/generation.h"
#include "tokenizer/tokenizer.h"

// The parts of a reply that llama-server gives one shape in every dialect.
namespace brasa {

// Tokens a second, or 0 while there is nothing to measure.
double prompt_speed(const Usage& usage);
double generation_speed(const Usage& usage);

nlohmann::ordered_json timings_json(const Usage& usage);
nlohmann::ordered_json progress_json(const Usage& usage);

// The reply of OpenAI's routes that count a prompt's tokens.
nlohmann::ordered_json input_tokens_json(size_t count);

// An array of numbers, for bytes that may not be UTF-8.
nlohmann::ordered_json bytes_json(std::string_view bytes);

enum class Scale { kLogarithmic, kLinear };
// Each token's {id, token, bytes, logprob, top_logprobs}; on the linear scale, `prob` and `top_probs`.
nlohmann::ordered_json probabilities_json(std::span<const OutputToken> tokens, const Tokenizer& tokenizer, Scale scale);

}  // namespace brasa
