#include "backends/cpu/thread_pool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <limits>

namespace brasa::cpu {
namespace {

using namespace std::chrono_literals;

// Returns false if `done` takes so long that it must be stuck.
bool wait_until(const auto& done) {
  const auto deadline = std::chrono::steady_clock::now() + 20s;
  while (!done() && std::chrono::steady_clock::now() < deadline) std::this_thread::sleep_for(50us);
  return done();
}

// Runs one task on each of the pool's threads: none can finish until all have begun.
bool run_on_every_thread(ThreadPool& pool, const auto& task) {
  std::atomic<int> begun = 0;
  std::atomic<bool> met = true;
  pool.run(pool.threads(), [&](int, int thread) {
    ++begun;
    if (!wait_until([&] { return begun == pool.threads() || !met; })) met = false;
    task(thread);
  });
  return met;
}

TEST(ThreadPool, RunsEachTaskOnceAndEachThreadIndexOnOneThread) {
  for (const int threads : {1, 2, 7, 32}) {
    ThreadPool pool(threads);
    std::vector<std::thread::id> owners(threads);
    ASSERT_TRUE(run_on_every_thread(pool, [&](int thread) { owners.at(thread) = std::this_thread::get_id(); }));
    for (int job = 0; job < 3000; ++job) {
      std::vector<std::atomic<int>> calls(job % 100 == 99 ? 5000 : job % 67);
      pool.run(static_cast<int>(calls.size()), [&](int index, int thread) {
        if (job % 500 == 5) std::this_thread::sleep_for(100us);  // so that the helpers get a turn on a busy machine
        EXPECT_EQ(owners.at(thread), std::this_thread::get_id());
        ++calls.at(index);
      });
      ASSERT_EQ(std::count(calls.begin(), calls.end(), 1), calls.size()) << threads << " threads, job " << job;
    }
  }
}

TEST(ThreadPool, WakesEveryHelperAfterItHasSlept) {
  ThreadPool pool(4);
  for (const auto pause : {0ms, 1ms, 2ms, 3ms, 50ms, 50ms}) {
    std::this_thread::sleep_for(pause);
    ASSERT_TRUE(run_on_every_thread(pool, [](int) {}));
  }
  std::this_thread::sleep_for(50ms);  // the destructor must wake them too
}

TEST(ThreadPool, FinishesTheShareOfAThreadThatIsHeldUp) {
  constexpr int kTasks = 30;
  ThreadPool pool(3);
  for (const int slow : {0, kTasks / 2, kTasks - 1}) {
    std::atomic<int> finished = 0;
    pool.run(kTasks, [&](int index, int) {
      if (index == slow) EXPECT_TRUE(wait_until([&] { return finished == kTasks - 1; }));
      ++finished;
    });
    EXPECT_EQ(finished, kTasks);
  }
}

bool keeps_denormals() {
  const volatile float smallest = std::numeric_limits<float>::min();
  const volatile float half = smallest / 2;
  return half != 0;
}

// A result may not depend on which thread computed it.
TEST(FlushDenormals, MakesTheCallerComputeAsTheHelpersDoUntilItEnds) {
  ThreadPool pool(3);
  {
    const FlushDenormals flush;
    const bool kept = keeps_denormals();
    EXPECT_TRUE(run_on_every_thread(pool, [&](int) { EXPECT_EQ(keeps_denormals(), kept); }));
  }
  EXPECT_TRUE(keeps_denormals());
}

TEST(UsableCores, AreAtLeastOneAndNoMoreThanTheProcessors) {
  EXPECT_GE(usable_cores(), 1);
  EXPECT_LE(usable_cores(), std::thread::hardware_concurrency());
}

}  // namespace
}  // namespace brasa::cpu
