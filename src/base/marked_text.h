#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace brasa {

// Text that remembers which of its bytes came from a client. Only the other bytes may spell a control token.
struct MarkedText {
  struct Span {
    size_t begin = 0;
    size_t end = 0;
    bool operator==(const Span&) const = default;
  };

  std::string text;
  std::vector<Span> untrusted;  // byte ranges, ascending and disjoint
};

}  // namespace brasa
