#pragma once

#include <algorithm>
#include <string_view>

#include "base/marked_text.h"

namespace brasa {

inline void append_untrusted(MarkedText& text, std::string_view part) {
  if (!part.empty()) text.untrusted.push_back({.begin = text.text.size(), .end = text.text.size() + part.size()});
  text.text += part;
}

// Appends a part of `source`, with its marks.
inline void append_part(MarkedText& text, const MarkedText& source, MarkedText::Span part) {
  auto span = std::ranges::upper_bound(source.untrusted, part.begin, {}, &MarkedText::Span::end);
  for (; span != source.untrusted.end() && span->begin < part.end; ++span) {
    text.untrusted.push_back({.begin = text.text.size() + std::max(span->begin, part.begin) - part.begin,
                              .end = text.text.size() + std::min(span->end, part.end) - part.begin});
  }
  text.text.append(source.text, part.begin, part.end - part.begin);
}

// What the template wrote after the last of a client's bytes.
inline std::string_view trusted_tail(const MarkedText& text) {
  return std::string_view(text.text).substr(text.untrusted.empty() ? 0 : text.untrusted.back().end);
}

}  // namespace brasa
