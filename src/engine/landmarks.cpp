#include "engine/landmarks.h"

#include <algorithm>

namespace brasa {
namespace {

using Kind = Landmark::Kind;

constexpr int kLongestHeader = 8;
constexpr int kSmallestGap = 128;  // fewer tokens than this are computed again faster than states are worth keeping
constexpr int kNearGap = 512;
constexpr int kFarGap = 4096;
constexpr int kFurthestNear = 32768;

struct Turn {
  int start;  // of its text, after the header
  bool is_query;
};

class Prompt {
 public:
  Prompt(std::span<const Token> tokens, std::span<const TokenRole> roles) : tokens_(tokens), roles_(roles) {}

  int size() const { return static_cast<int>(tokens_.size()); }
  bool has(int position, TokenRole role) const {
    return position < size() && role_of(tokens_[position], roles_) == role;
  }

  // Every turn but the first. A header ends at the first newline that does not directly follow the previous turn.
  std::vector<Turn> later_turns() const {
    std::vector<Turn> turns;
    for (int end = 0; end < size(); ++end) {
      if (!has(end, TokenRole::kEndsTurn)) continue;
      bool from_user = false;
      for (int at = end + 2; at <= end + kLongestHeader && !has(at, TokenRole::kEndsTurn); ++at) {
        from_user = from_user || has(at, TokenRole::kNamesUser);
        if (!has(at, TokenRole::kEndsLine)) continue;
        turns.push_back({.start = at + 1, .is_query = from_user && !has(at + 1, TokenRole::kOpensPart)});
        break;
      }
    }
    return turns;
  }

 private:
  std::span<const Token> tokens_;
  std::span<const TokenRole> roles_;
};

std::vector<Landmark> candidates(const Prompt& prompt, std::span<const Turn> turns, int near_end) {
  std::vector<Landmark> found;
  const auto last_query = std::ranges::find(turns.rbegin(), turns.rend(), true, &Turn::is_query);
  for (auto turn = turns.begin(); turn != turns.end(); ++turn) {
    const bool likely = turn == turns.begin() || turn == last_query.base() || turn + 1 == turns.end();
    found.push_back({.position = turn->start, .kind = likely ? Kind::kLikely : Kind::kPassing});
  }
  for (int at = 0, line_start = 0; at < prompt.size(); ++at) {
    if (!prompt.has(at, TokenRole::kEndsLine)) continue;
    const bool long_line = at < near_end && at - line_start >= kSmallestGap;
    if (long_line || prompt.has(at + 1, TokenRole::kOpensPart)) found.push_back({.position = at + 1});
    line_start = at + 1;
  }
  // The last token is always computed, for its logits.
  const int last = prompt.size() - 1;
  for (Landmark& landmark : found) landmark.position = std::min(landmark.position, last);
  if (turns.empty() || last - turns.back().start > kLongestHeader) {
    found.push_back({.position = last, .kind = Kind::kLikely});
  }
  std::ranges::sort(found, {}, [](const Landmark& one) { return std::pair(one.position, one.kind != Kind::kLikely); });
  const auto repeats = std::ranges::unique(found, {}, &Landmark::position);
  found.erase(repeats.begin(), repeats.end());
  return found;
}

}  // namespace

Landmarks find_landmarks(std::span<const Token> tokens, std::span<const TokenRole> roles) {
  const Prompt prompt(tokens, roles);
  const std::vector<Turn> turns = prompt.later_turns();
  const auto end_of_turn = [&](size_t turn) { return turn < turns.size() ? turns[turn].start : prompt.size(); };
  const int near_end = std::clamp(end_of_turn(1), kFarGap, kFurthestNear);
  const int opening_end = std::min(end_of_turn(0), turns.empty() ? kFarGap : near_end);
  const std::vector<Landmark> found = candidates(prompt, turns, near_end);

  std::vector<Landmark> kept;
  int previous = 0;
  const auto keep = [&](Landmark landmark) {
    if (landmark.kind == Kind::kPassing && landmark.position < opening_end) landmark.kind = Kind::kOpening;
    kept.push_back(landmark);
    previous = landmark.position;
  };
  const auto furthest = [&] { return previous + (previous < near_end ? kNearGap : kFarGap); };
  for (size_t i = 0; i < found.size(); ++i) {
    while (found[i].position > furthest()) keep({.position = furthest()});
    const int next = i + 1 < found.size() ? found[i + 1].position : prompt.size();
    if (found[i].position > 0 && (found[i].kind == Kind::kLikely || next - previous > kSmallestGap)) keep(found[i]);
  }
  return {.all = std::move(kept), .opening_end = opening_end, .reply_start = previous};
}

}  // namespace brasa
