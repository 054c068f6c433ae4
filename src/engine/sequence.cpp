#include "engine/sequence.h"

#include <algorithm>

#include "base/error.h"

namespace brasa {
namespace {

SamplingSettings with_bans(const Generation& generation, const EngineSettings& settings) {
  SamplingSettings sampling = generation.sampling;
  const auto ban = [&](std::span<const Token> tokens) {
    for (const Token token : tokens) sampling.logit_bias.push_back({.token = token, .bias = LogitBias::kBan});
  };
  ban(settings.unused_tokens);
  if (generation.ignore_end_tokens) ban(settings.end_tokens);
  return sampling;
}

}  // namespace

std::span<const Token> check_prompt(std::span<const Token> prompt, int context, int vocabulary_size) {
  if (prompt.empty() || std::ssize(prompt) >= context) {
    throw Error("a prompt of {} tokens does not fit a context of {}", prompt.size(), context);
  }
  const auto [lowest, highest] = std::ranges::minmax(prompt);
  if (lowest < 0 || highest >= vocabulary_size) throw Error("the prompt has a token outside the vocabulary");
  return prompt;
}

Sequence::Sequence(Ticket id, Generation generation, std::shared_ptr<Listener> events, const EngineSettings& settings,
                   int vocabulary_size)
    : ticket(id),
      listener(std::move(events)),
      path(root_key(settings, generation.cache_scope),
           check_prompt(generation.prompt, settings.context, vocabulary_size)),
      sampler(Sampler(with_bans(generation, settings), vocabulary_size, generation.prompt,
                      generation.constraint ? generation.constraint() : nullptr)),
      landmarks(find_landmarks(generation.prompt, settings.token_roles)),
      max_tokens(std::min(generation.max_tokens.value_or(settings.context), settings.context - path.size())),
      reuse_cache(generation.reuse_cache),
      scope(std::move(generation.cache_scope)),
      named_slot(generation.slot),
      usage{.prompt_tokens = path.size()} {
  if (max_tokens < 0) throw Error("the most tokens to generate cannot be {}", max_tokens);
  if (named_slot.value_or(0) < 0) throw Error("a slot's number cannot be negative");
}

void Sequence::add_landmark(Landmark landmark) {
  auto& all = landmarks.all;
  auto at = std::ranges::lower_bound(all, landmark.position, {}, &Landmark::position);
  if (at == all.end() || at->position != landmark.position) at = all.insert(at, landmark);
  at->kind = std::max(at->kind, landmark.kind);
}

}  // namespace brasa
