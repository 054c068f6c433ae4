#pragma once

#include <span>

#include "jinja/syntax.h"
#include "jinja/value.h"

namespace brasa::jinja {

// The output of a module. `globals` holds a value for each of its symbols.
Text interpret(Arena& arena, const Module& module, std::span<const Value> globals);

}  // namespace brasa::jinja
