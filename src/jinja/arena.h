#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <memory_resource>
#include <span>
#include <type_traits>

#include "jinja/limits.h"

namespace brasa::jinja {

// The memory and the budget of one rendering. Nothing is freed before the rendering ends, so values are plain views
// that cost nothing to copy, cannot dangle and may form cycles.
class Arena {
 public:
  explicit Arena(const Limits& limits) : limits_(limits) {}

  void charge(size_t steps) {
    steps_ += steps;
    if (steps_ > limits_.steps) fail_steps();
  }
  // For bytes that are compared, searched or hashed in bulk.
  void charge_scan(size_t bytes) { charge(1 + bytes / 32); }
  void check_string_size(size_t bytes) const {
    if (bytes > limits_.string_bytes) fail_string_size();
  }
  // For walks over nested values.
  void charge_nested(int depth);

  template <class T>
  T* allocate(size_t count) {
    static_assert(std::is_trivially_destructible_v<T>);
    return static_cast<T*>(allocate_bytes(count * sizeof(T), alignof(T)));
  }
  template <class T>
  T* make(const T& value = {}) {
    return std::construct_at(allocate<T>(1), value);
  }

 private:
  void* allocate_bytes(size_t size, size_t alignment);
  [[noreturn]] void fail_steps() const;
  [[noreturn]] void fail_string_size() const;

  Limits limits_;
  size_t steps_ = 0;
  size_t bytes_ = 0;
  std::pmr::monotonic_buffer_resource memory_;
};

// A growing array in an arena. Views of its items stay valid when it grows.
template <class T>
class ArenaVector {
 public:
  void append(Arena& arena, std::span<const T> more) {
    const size_t size = size_ + more.size();
    if (size > capacity_) {
      capacity_ = size + size / 2;
      T* larger = arena.allocate<T>(capacity_);
      std::uninitialized_copy_n(items_, size_, larger);
      items_ = larger;
    }
    std::uninitialized_copy_n(more.data(), more.size(), items_ + size_);
    size_ = size;
  }
  void push_back(Arena& arena, const T& item) { append(arena, {&item, 1}); }

  std::span<T> items() const { return {items_, size_}; }
  size_t size() const { return size_; }

 private:
  T* items_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace brasa::jinja
