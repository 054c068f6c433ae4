#include "backends/cpu/thread_pool.h"

#include <hwy/cache_control.h>
#include <hwy/contrib/thread_pool/topology.h>

#include <algorithm>
#include <chrono>
#include <set>

#if HWY_ARCH_X86
#include <xmmintrin.h>
#endif

namespace brasa::cpu {
namespace {

// Longer than sampling and scheduling take between two passes, so that a helper stays awake through a generation.
constexpr std::chrono::milliseconds kSpinTime{2};

// Spins until `done` or for kSpinTime, and returns which. Yielding now and then lets a thread that shares this core
// finish the task that everyone is waiting for.
bool spin_until(auto done) {
  constexpr int kSpinsPerYield = 512;
  const auto start = std::chrono::steady_clock::now();
  do {
    for (int spin = 0; spin < kSpinsPerYield; ++spin) {
      if (done()) return true;
      hwy::Pause();
    }
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() - start < kSpinTime);
  return false;
}

}  // namespace

int usable_cores() {
  const hwy::Topology topology;
  hwy::LogicalProcessorSet allowed;
  if (topology.packages.empty() || !hwy::GetThreadAffinity(allowed)) {
    return static_cast<int>(hwy::TotalLogicalProcessors());
  }
  std::set<std::pair<int, int>> cores;
  allowed.Foreach([&](size_t processor) {
    if (processor < topology.lps.size()) cores.emplace(+topology.lps[processor].package, +topology.lps[processor].core);
  });
  return std::max(1, static_cast<int>(cores.size()));
}

ThreadPool::ThreadPool(int threads) : shares_(threads) {
  for (int thread = 1; thread < threads; ++thread) helpers_.emplace_back([this, thread] { help(thread); });
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++job_;
  job_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::run(int tasks, const void* task, Call call) {
  if (tasks <= 1 || threads() == 1) {
    for (int index = 0; index < tasks; ++index) call(task, index, 0);
    return;
  }
  task_ = task;
  call_ = call;
  unfinished_.store(tasks, std::memory_order_relaxed);
  const auto boundary = [&](int64_t thread) { return static_cast<int32_t>(thread * tasks / threads()); };
  for (int thread = 0; thread < threads(); ++thread) {
    shares_[thread].range.store({.next = boundary(thread), .end = boundary(thread + 1)}, std::memory_order_release);
  }
  ++job_;
  if (sleepers_ > 0) job_.notify_all();
  work(0);
  while (!spin_until([&] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
  }
}

void ThreadPool::work(int thread) {
  int finished = 0;
  for (int offset = 0; offset < threads(); ++offset) {
    std::atomic<Range>& share = shares_[(thread + offset) % threads()].range;
    const bool own = offset == 0;
    for (Range range = share.load(std::memory_order_relaxed); range.next < range.end;) {
      const Range rest = {.next = range.next + (own ? 1 : 0), .end = range.end - (own ? 0 : 1)};
      if (!share.compare_exchange_weak(range, rest, std::memory_order_acquire, std::memory_order_relaxed)) continue;
      call_(task_, own ? range.next : rest.end, thread);
      ++finished;
      range = rest;
    }
  }
  if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
}

void ThreadPool::help(int thread) {
  const FlushDenormals flush;
  for (uint32_t seen = 0;; work(thread)) {
    if (!spin_until([&] { return job_.load(std::memory_order_relaxed) != seen; })) {
      ++sleepers_;
      job_.wait(seen);
      --sleepers_;
    }
    seen = job_;
    if (stopping_) return;
  }
}

#if HWY_ARCH_X86
FlushDenormals::FlushDenormals() : saved_(_mm_getcsr()) {
  constexpr unsigned kFlushResultsAndInputs = 0x8040;
  _mm_setcsr(saved_ | kFlushResultsAndInputs);
}
FlushDenormals::~FlushDenormals() { _mm_setcsr(saved_); }
#else
FlushDenormals::FlushDenormals() = default;
FlushDenormals::~FlushDenormals() = default;
#endif

}  // namespace brasa::cpu
