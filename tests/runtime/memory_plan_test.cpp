#include "runtime/memory_plan.h"

#include <gtest/gtest.h>

#include <random>

#include "ops/batch.h"

namespace brasa {
namespace {

constexpr size_t kMiB = size_t{1} << 20;
constexpr size_t kGiB = size_t{1} << 30;

// About Qwen3.5-9B at Q6_K.
MemoryRequest request_with(size_t available) {
  return {.needs = {.weights = 7 * kGiB, .scratch = 100 * kMiB, .page = 2 * kMiB, .state = 50 * kMiB},
          .states = 19,
          .other = 200 * kMiB,
          .available = available,
          .trained_context = 262144};
}

TEST(MemoryPlan, WhatIsUnsetFitsWhenFull) {
  std::mt19937 random(1);
  for (int round = 0; round < 1000; ++round) {
    MemoryRequest request = request_with(10 * kGiB + random() % 60'000 * kMiB);
    if (round % 3 == 1) request.pool_tokens = 1 + static_cast<int>(random() % 32768);
    if (round % 3 == 2) request.cache_ram = random() % kGiB;
    const MemoryPlan plan = plan_memory(request);
    const size_t total = 7 * kGiB + (100 + 200 + 19 * 50 + 2 * plan.pages) * kMiB + plan.cache_ram;
    ASSERT_EQ(plan.when_full, total);
    ASSERT_LT(total, request.available);
    ASSERT_LE(plan.context, plan.pages * kPageTokens);
  }
}

TEST(MemoryPlan, ALargeMachineGetsTheTrainedContextAndASmallOneAUsablePool) {
  const MemoryPlan large = plan_memory(request_with(128 * kGiB));
  EXPECT_EQ(large.context, 262144);
  EXPECT_EQ(large.cache_ram, 8 * kGiB);
  const MemoryPlan small = plan_memory(request_with(4 * kGiB));
  EXPECT_EQ(small.context, 4096);
  EXPECT_EQ(small.cache_ram, 0);
}

TEST(MemoryPlan, ExpertsThatDoNotFitKeepMostOfTheMemoryAndLeaveAUsablePool) {
  MemoryRequest request = request_with(24 * kGiB);
  request.needs.experts = 58 * kGiB;
  request.needs.weights += request.needs.experts;
  const MemoryPlan plan = plan_memory(request);
  EXPECT_GT(plan.context, 32768);
  EXPECT_LT(plan.when_full - request.needs.experts, 12 * kGiB);
}

TEST(MemoryPlan, WhatIsSetIsObeyedButNoRequestOutgrowsTheTrainedContext) {
  MemoryRequest request = request_with(8 * kGiB);
  request.pool_tokens = 1'000'000;
  request.cache_ram = 3 * kGiB;
  const MemoryPlan plan = plan_memory(request);
  EXPECT_EQ(plan.pages, 15625);
  EXPECT_EQ(plan.context, 262144);
  EXPECT_EQ(plan.cache_ram, 3 * kGiB);
}

}  // namespace
}  // namespace brasa
