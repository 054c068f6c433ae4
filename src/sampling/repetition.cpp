#include "sampling/repetition.h"

#include <algorithm>
#include <cmath>

namespace brasa {
namespace {

// The Z algorithm, from the end: matches[shift] is how many of the last tokens also end `shift` places earlier.
void match_suffix(std::span<const Token> tokens, std::vector<size_t>& matches) {
  const auto latest = tokens.rbegin();
  matches.assign(tokens.size(), 0);
  size_t begin = 0;  // of the match that reaches furthest back
  size_t end = 0;
  for (size_t shift = 1; shift < tokens.size(); ++shift) {
    size_t length = shift < end ? std::min(end - shift, matches[shift - begin]) : 0;
    while (shift + length < tokens.size() && latest[length] == latest[shift + length]) ++length;
    matches[shift] = length;
    if (shift + length > end) {
      begin = shift;
      end = shift + length;
    }
  }
}

}  // namespace

Repetition::Repetition(const SamplingSettings& settings, std::span<const Token> prompt)
    : settings_(settings),
      penalty_window_(settings.uses_penalties() ? settings.repeat_last_n : 0),
      dry_window_(settings.uses_dry() ? settings.dry_penalty_last_n : 0) {
  for (const Token token : prompt.last(std::min(prompt.size(), std::max(penalty_window_, dry_window_)))) record(token);
}

void Repetition::record(Token token) {
  history_.push_back(token);
  if (penalty_window_ > 0) {
    ++counts_[token];
    if (history_.size() > penalty_window_) {
      const Token expired = history_[history_.size() - penalty_window_ - 1];
      if (--counts_[expired] == 0) counts_.erase(expired);
    }
  }
  if (dry_window_ > 0) note_breakers();
}

void Repetition::apply_penalties(Candidates& candidates) const {
  candidates.adjust(counts_, [&](float logit, int count) {
    const float scaled = logit > 0 ? logit / settings_.repeat_penalty : logit * settings_.repeat_penalty;
    return scaled - (static_cast<float>(count) * settings_.frequency_penalty + settings_.presence_penalty);
  });
}

void Repetition::apply_dry(Candidates& candidates) {
  const std::span<const Token> window = std::span(history_).last(std::min(history_.size(), dry_window_));
  const bool has_breaker = breaker_begin_ >= history_.size() - window.size();
  const size_t unbroken = has_breaker ? history_.size() - breaker_end_ : window.size();
  const size_t allowed = settings_.dry_allowed_length;
  if (window.size() <= allowed || unbroken < allowed) return;

  match_suffix(window, matches_);
  repeat_lengths_.clear();
  for (size_t shift = 1; shift < window.size(); ++shift) {
    const size_t length = std::min(matches_[shift], unbroken);
    if (length < allowed) continue;
    size_t& longest = repeat_lengths_[window[window.size() - shift]];
    longest = std::max(longest, length);
  }
  erase_if(repeat_lengths_, [&](const auto& entry) { return is_breaker(entry.first); });

  const double base = settings_.dry_base;
  const double max_exponent = std::floor(std::log(std::numeric_limits<float>::max()) / std::log(base));
  candidates.adjust(repeat_lengths_, [&](float logit, size_t length) {
    const double growth = std::pow(base, std::min(static_cast<double>(length - allowed), max_exponent));
    return logit - settings_.dry_multiplier * static_cast<float>(growth);
  });
}

// Looks for breakers that end with the latest token.
void Repetition::note_breakers() {
  for (const DryBreaker& breaker : settings_.dry_breaker_tokens) {
    if (breaker.tail.size() >= history_.size() - breaker_begin_) continue;
    const size_t head = history_.size() - breaker.tail.size() - 1;
    if (std::equal(breaker.tail.rbegin(), breaker.tail.rend(), history_.rbegin()) &&
        std::ranges::binary_search(breaker.heads, history_[head])) {
      breaker_begin_ = head;
      breaker_end_ = history_.size();
    }
  }
}

bool Repetition::is_breaker(Token token) const {
  return std::ranges::any_of(settings_.dry_breaker_tokens, [&](const DryBreaker& breaker) {
    return breaker.tail.empty() && std::ranges::binary_search(breaker.heads, token);
  });
}

}  // namespace brasa
