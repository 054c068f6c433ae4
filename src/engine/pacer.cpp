#include "engine/pacer.h"

#include <algorithm>

namespace brasa {
namespace {

constexpr double kChunkPerQuickestPass = 16;
constexpr Pacer::Seconds kUnwatchedChunk{
    0.4};  // with no stream to hold up: how long an arrival or a cancellation waits
constexpr int kFirstChunk = 128;
constexpr int kSmallestChunk = 16;
constexpr int kLargestChunk = 1 << 20;
// A token's cost grows with its depth. No model's attention outweighs the rest of it sooner than this.
constexpr double kEarliestParityDepth = 1024;

}  // namespace

int Pacer::chunk_tokens(int depth, bool streaming) const {
  if (!cheapest_) return streaming ? kSmallestChunk : kFirstChunk;
  const Seconds per_token =
      per_token_ * std::max(1.0, (depth + kEarliestParityDepth) / (depth_ + kEarliestParityDepth));
  Seconds time = quickest_ ? kChunkPerQuickestPass * *quickest_ : kFirstChunk * *cheapest_;
  if (!streaming) time = std::max(time, kUnwatchedChunk);
  return static_cast<int>(std::clamp<double>(time / per_token, kSmallestChunk, kLargestChunk));
}

void Pacer::record(int prompt_tokens, int depth, Seconds time) {
  if (prompt_tokens < kSmallestChunk) {
    quickest_ = std::min(quickest_.value_or(time), time);
  } else {
    per_token_ = std::max(time / prompt_tokens, Seconds(1e-9));
    cheapest_ = std::min(cheapest_.value_or(per_token_), per_token_);
    depth_ = depth;
  }
}

}  // namespace brasa
