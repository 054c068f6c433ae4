#include "engine/pacer.h"

#include <gtest/gtest.h>

namespace brasa {
namespace {

// A pass reads the weights in 10 ms, and a token costs 1 ms, and as much again for every 10,000 before it.
Pacer::Seconds pass_time(int tokens, int depth) { return Pacer::Seconds(0.01 + tokens * 0.001 * (1 + depth / 1e4)); }

struct Prefill {
  double seconds = 0;
  double longest_pass = 0;
  int passes = 0;
};

Prefill prefill(Pacer& pacer, int from, int to) {
  Prefill result;
  for (int depth = from; depth < to; ++result.passes) {
    const int tokens = pacer.chunk_tokens(depth, /*streaming=*/true);
    const Pacer::Seconds time = pass_time(tokens, depth);
    pacer.record(tokens, depth, time);
    result.seconds += time.count();
    result.longest_pass = std::max(result.longest_pass, time.count());
    depth += tokens;
  }
  return result;
}

TEST(Pacer, KeepsPassesShortAndTheirOverheadSmall) {
  for (const bool has_seen_a_stream_alone : {false, true}) {
    Pacer pacer;
    if (has_seen_a_stream_alone) pacer.record(0, 0, pass_time(1, 0));
    const Prefill result = prefill(pacer, 0, 100'000);
    EXPECT_LT(result.longest_pass, 0.25);
    EXPECT_LT(result.passes * pass_time(0, 0).count() / result.seconds, 0.08);
  }
}

TEST(Pacer, IsNotSurprisedByAPromptThatResumesFarIn) {
  Pacer pacer;
  pacer.record(0, 0, pass_time(1, 0));
  prefill(pacer, 0, 1000);
  EXPECT_LT(prefill(pacer, 80'000, 81'000).longest_pass, 0.25);
}

}  // namespace
}  // namespace brasa
