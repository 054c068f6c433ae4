#pragma once

#include <cstddef>
#include <functional>

namespace brasa {

// Calls `task` with each index below `count`, in order, on up to `threads` threads that last as long as the call. After
// a task has thrown, no more start, and the first exception is thrown again here.
void parallel_for(size_t count, int threads, const std::function<void(size_t index)>& task);

}  // namespace brasa
