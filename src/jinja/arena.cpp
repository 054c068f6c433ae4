#include "jinja/arena.h"

#include "base/error.h"

namespace brasa::jinja {

void Arena::charge_nested(int depth) {
  if (depth > kMaxValueDepth) throw Error("a value is nested more than {} deep", kMaxValueDepth);
  charge(1);
}

void* Arena::allocate_bytes(size_t size, size_t alignment) {
  bytes_ += size;
  if (bytes_ > limits_.memory_bytes) throw Error("rendering needs more than {} bytes of memory", limits_.memory_bytes);
  return memory_.allocate(size, alignment);
}

void Arena::fail_steps() const { throw Error("rendering takes more than {} steps", limits_.steps); }

void Arena::fail_string_size() const { throw Error("a string is longer than {} bytes", limits_.string_bytes); }

}  // namespace brasa::jinja
