#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <string_view>

#include "jinja/value.h"

namespace brasa::jinja {

struct Keyword {
  std::string_view name;
  Value value;
};

struct Parameter {
  Parameter(std::string_view required) : name(required) {}
  Parameter(std::string_view optional, const Value& value) : name(optional), fallback(value) {}

  std::string_view name;
  std::optional<Value> fallback;
};

// What a filter, test, method or function is called with.
struct Call {
  Arena& arena;
  Value self;  // the subject of a filter or test, or the object of a method
  std::span<const Value> positional;
  std::span<const Keyword> keywords;

  // Matches the arguments to parameters as Python does.
  template <size_t kCount>
  std::array<Value, kCount> bind(const Parameter (&parameters)[kCount]) const {
    std::array<Value, kCount> values;
    bind(parameters, values);
    return values;
  }
  void bind(std::span<const Parameter> parameters, std::span<Value> values) const;
  const Value* keyword(std::string_view name) const;
};

struct Builtin {
  constexpr Builtin(std::string_view word, Value (*function)(const Call&)) : name(word), run(function) {}

  std::string_view name;
  Value (*run)(const Call& call);
};

inline const Builtin* find_builtin(std::span<const Builtin> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Builtin::name);
  return found != table.end() ? &*found : nullptr;
}

// Each gives null for an unknown name.
const Builtin* find_filter(std::string_view name);
const Builtin* find_test(std::string_view name);
const Builtin* find_method(const Value& object, std::string_view name);
const Builtin* find_function(std::string_view name);

}  // namespace brasa::jinja
