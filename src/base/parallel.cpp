#include "base/parallel.h"

#include <atomic>
#include <exception>
#include <thread>
#include <vector>

namespace brasa {

void parallel_for(size_t count, int threads, const std::function<void(size_t index)>& task) {
  std::atomic<size_t> next = 0;
  std::atomic<bool> has_failed = false;
  std::exception_ptr failure;
  const auto work = [&] {
    try {
      for (size_t index = next++; index < count && !has_failed; index = next++) task(index);
    } catch (...) {
      if (!has_failed.exchange(true)) failure = std::current_exception();
    }
  };
  {
    std::vector<std::jthread> others;
    for (size_t thread = 1; thread < threads && thread < count; ++thread) others.emplace_back(work);
    work();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace brasa
