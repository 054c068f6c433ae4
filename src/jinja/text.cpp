#include "jinja/text.h"

#include <algorithm>

namespace brasa::jinja {

template <class Visitor>
void Text::visit_untrusted(Visitor visit) const {
  if (empty()) return;
  if (buffer_ == nullptr) {
    if (untrusted_) visit(0, size());
    return;
  }
  const size_t begin = offset_;
  const size_t end = begin + size_;
  const auto spans = buffer_->untrusted.items();
  auto span = std::ranges::upper_bound(spans, begin, {}, &MarkedText::Span::end);
  for (; span != spans.end() && span->begin < end; ++span) {
    if (!visit(std::max(span->begin, begin) - begin, std::min(span->end, end) - begin)) return;
  }
}

Text Text::substr(size_t begin, size_t count) const {
  Text part = *this;
  part.data_ += begin;
  part.offset_ += begin;
  part.size_ = std::min(count, size() - begin);
  return part;
}

bool Text::has_untrusted() const {
  bool found = false;
  visit_untrusted([&](size_t, size_t) {
    found = true;
    return false;
  });
  return found;
}

MarkedText Text::to_marked() const {
  MarkedText marked{.text = std::string(view())};
  visit_untrusted([&](size_t begin, size_t end) {
    marked.untrusted.push_back({.begin = begin, .end = end});
    return true;
  });
  return marked;
}

Text Text::with_markup(bool markup) const {
  Text text = *this;
  text.markup_ = markup;
  return text;
}

TextBuilder::TextBuilder(Arena& arena, const Text& prefix) : arena_(arena), buffer_(prefix.buffer_) {
  if (buffer_ != nullptr && buffer_->bytes.size() == prefix.size()) return;
  buffer_ = arena.make<TextBuffer>();
  append(prefix);
}

void TextBuilder::append(const Text& text) {
  const size_t start = buffer_->bytes.size();
  append(text.view());
  text.visit_untrusted([&](size_t begin, size_t end) {
    mark(start + begin, start + end);
    return true;
  });
}

void TextBuilder::append(std::string_view bytes, bool untrusted) {
  const size_t start = buffer_->bytes.size();
  arena_.charge(1);
  arena_.check_string_size(start + bytes.size());
  buffer_->bytes.append(arena_, bytes);
  if (untrusted && !bytes.empty()) mark(start, start + bytes.size());
}

void TextBuilder::mark(size_t begin, size_t end) {
  const auto spans = buffer_->untrusted.items();
  if (!spans.empty() && spans.back().end == begin) {
    spans.back().end = end;
  } else {
    buffer_->untrusted.push_back(arena_, {.begin = begin, .end = end});
  }
}

Text TextBuilder::finish() const {
  Text text({buffer_->bytes.items().data(), buffer_->bytes.size()});
  text.buffer_ = buffer_;
  return text;
}

}  // namespace brasa::jinja
