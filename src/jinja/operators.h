#pragma once

#include "jinja/value.h"

namespace brasa::jinja {

enum class Operator {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kFloorDivide,
  kModulo,
  kPower,
  kConcatenate,
  kEqual,
  kNotEqual,
  kLess,
  kLessOrEqual,
  kGreater,
  kGreaterOrEqual,
  kIn,
  kNotIn,
};

// Python's meaning, except that an integer result beyond 64 bits is an error.
Value apply(Arena& arena, Operator op, const Value& left, const Value& right);
Value negate(Arena& arena, const Value& value);

// object.name finds a method before a key, and object[key] a key before a method. What is absent is undefined.
Value get_attribute(Arena& arena, const Value& object, const Text& name);
Value get_item(Arena& arena, const Value& object, const Value& key);
// object[start:stop:step]; a part that is left out is none.
Value get_slice(Arena& arena, const Value& object, const Value& start, const Value& stop, const Value& step);

}  // namespace brasa::jinja
