#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/marked_text.h"
#include "jinja/arena.h"
#include "jinja/unicode.h"

namespace brasa::jinja {

// The bytes of a string that a rendering has built, and which of them are a client's.
struct TextBuffer {
  ArenaVector<char> bytes;
  ArenaVector<MarkedText::Span> untrusted;
};

// A string value: a view of bytes that outlive the rendering or of a TextBuffer, with the origin of each byte.
class Text {
 public:
  Text() = default;
  explicit Text(std::string_view bytes, bool untrusted = false)
      : data_(bytes.data()), size_(bytes.size()), untrusted_(untrusted) {}

  std::string_view view() const { return {data_, size_}; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  // Counts bytes. `begin` is at most size().
  Text substr(size_t begin, size_t count = std::string_view::npos) const;
  bool has_untrusted() const;
  MarkedText to_marked() const;

  // Jinja's Markup, which the `safe` filter makes: a plain string that is added to it gets HTML escapes.
  bool is_markup() const { return markup_; }
  Text with_markup(bool markup) const;

 private:
  friend class TextBuilder;

  // Calls `visit(begin, end)` on each range of client bytes, until it returns false.
  template <class Visitor>
  void visit_untrusted(Visitor visit) const;

  const char* data_ = nullptr;
  TextBuffer* buffer_ = nullptr;
  uint32_t size_ : 31 = 0;
  uint32_t markup_ : 1 = 0;
  uint32_t offset_ : 31 = 0;    // in the buffer
  uint32_t untrusted_ : 1 = 0;  // the origin of all bytes, when there is no buffer
};

class TextBuilder {
 public:
  explicit TextBuilder(Arena& arena) : arena_(arena), buffer_(arena.make<TextBuffer>()) {}
  // Starts with `prefix`. If that is a whole buffer the builder goes on in it, which no view of the buffer can
  // notice. This keeps `text = text + piece` in a loop linear.
  TextBuilder(Arena& arena, const Text& prefix);

  void append(const Text& text);
  void append(std::string_view bytes, bool untrusted = false);

  // Appends `text`, but for the characters for which `replace(code, out)` writes to `out`. A replacement has the
  // origin of the character that it replaces.
  template <class Replacer>
  void append_replacing(const Text& text, Replacer replace) {
    arena_.charge(text.size() / 4);
    std::string replacement;
    size_t copied = 0;
    for (size_t at = 0; at < text.size();) {
      const auto [code, size] = decode(text.view().substr(at));
      replace(code, replacement);
      if (!replacement.empty()) {
        append(text.substr(copied, at - copied));
        append(replacement, text.substr(at, size).has_untrusted());
        replacement.clear();
        copied = at + size;
      }
      at += size;
    }
    append(text.substr(copied));
  }

  Arena& arena() const { return arena_; }
  Text finish() const;

 private:
  void mark(size_t begin, size_t end);

  Arena& arena_;
  TextBuffer* buffer_;
};

}  // namespace brasa::jinja
