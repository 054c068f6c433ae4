#pragma once

#include <cmath>
#include <optional>
#include <string>

#include "grammar/ebnf.h"

namespace brasa {

struct NumberRange {
  struct Bound {
    long double value;  // holds any 64-bit integer
    bool is_exclusive = false;
  };

  bool contains(long double number) const;

  bool is_integer = false;
  Bound low = {.value = -INFINITY};
  Bound high = {.value = INFINITY};
};

// An expression for JSON numbers in the range, if there are any. Their digits are limited to what a 64-bit integer or a
// double can use, so that each parses, and a model cannot repeat a digit for ever.
std::optional<std::string> write_number(Ebnf& ebnf, const NumberRange& range);

}  // namespace brasa
