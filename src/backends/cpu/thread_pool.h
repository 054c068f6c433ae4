#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

namespace brasa::cpu {

// The physical cores that this process may run on.
int usable_cores();

// Runs the tasks of one job at a time, on the calling thread and its helpers.
//
// Each thread starts on a contiguous share of the tasks, so that it reads weights as one stream, and then takes tasks
// from the ends of the others' shares. A job is over when its tasks are: nothing waits for a thread that the system has
// put aside unless it is in the middle of one. Helpers spin between the jobs of a pass and sleep when there is none.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return static_cast<int>(shares_.size()); }

  // Calls task(index, thread) for each index below `tasks`, where `thread` is below threads(). Tasks may not throw.
  template <class Task>
  void run(int tasks, const Task& task) {
    run(tasks, &task,
        [](const void* erased, int index, int thread) { (*static_cast<const Task*>(erased))(index, thread); });
  }

  // The same for tasks too small to hand out singly: each thread takes `length` of them at a time.
  template <class Task>
  void run_in_runs(int tasks, int length, const Task& task) {
    run((tasks + length - 1) / length, [&](int index, int thread) {
      for (int at = index * length; at < tasks && at < (index + 1) * length; ++at) task(at, thread);
    });
  }

 private:
  using Call = void (*)(const void* task, int index, int thread);

  struct alignas(8) Range {  // as one word, or its atomic operations are library calls
    int32_t next;
    int32_t end;
  };
  struct alignas(128) Share {
    std::atomic<Range> range;
  };

  void run(int tasks, const void* task, Call call);
  void work(int thread);
  void help(int thread);

  std::vector<Share> shares_;
  // A thread reads these two only while it holds an unfinished task, when they cannot change.
  const void* task_ = nullptr;
  Call call_ = nullptr;
  alignas(128) std::atomic<int> unfinished_ = 0;
  alignas(128) std::atomic<uint32_t> job_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> stopping_ = false;
  std::vector<std::thread> helpers_;
};

// While it lives, this thread treats denormal floats as zero. Decaying states and small probabilities reach them, and
// some processors then take a hundred times as long.
class FlushDenormals {
 public:
  FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals();

 private:
  [[maybe_unused]] unsigned saved_ = 0;
};

}  // namespace brasa::cpu
