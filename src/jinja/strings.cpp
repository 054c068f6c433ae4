#include "jinja/strings.h"

#include <utf8proc.h>

#include <cstring>

#include "base/error.h"
#include "jinja/print.h"

namespace brasa::jinja {
namespace {

constexpr size_t kNotFound = std::string_view::npos;

// Like run_size, at a step for each byte.
template <class Predicate>
size_t charged_run(Arena& arena, std::string_view text, Side side, Predicate accept) {
  const size_t size = run_size(text, side, accept);
  arena.charge(size);
  return size;
}

// Where the word at one side of the text meets whitespace.
size_t find_word_end(Arena& arena, std::string_view text, Side side) {
  const size_t size = charged_run(arena, text, side, [](int32_t code) { return !is_space(code); });
  if (size == text.size()) return kNotFound;
  return side == Side::kLeft ? size : text.size() - size;
}

// A few letters, such as the German sharp s and the ligatures, become several capitals: those of their case folding.
void encode_capital(int32_t code, bool title, std::string& out) {
  int32_t letters[4];
  auto count = utf8proc_decompose_char(code, letters, std::size(letters), UTF8PROC_CASEFOLD, nullptr);
  if (count < 2 || utf8proc_category(code) != UTF8PROC_CATEGORY_LL) {
    letters[0] = code;
    count = 1;
  }
  encode(title ? utf8proc_totitle(letters[0]) : utf8proc_toupper(letters[0]), out);
  for (int i = 1; i < count; ++i) encode(title ? letters[i] : utf8proc_toupper(letters[i]), out);
}

bool is_followed_by_capital(int32_t code, Case wanted) {
  if (wanted == Case::kTitle) return !is_cased(code);
  if (wanted != Case::kJinjaTitle) return wanted == Case::kUpper;
  return is_space(code) || code == '-' || code == '(' || code == '[' || code == '{' || code == '<';
}

}  // namespace

size_t find(Arena& arena, std::string_view text, std::string_view needle, Side side) {
  if (needle.size() > text.size()) return kNotFound;
  if (needle.empty()) return side == Side::kLeft ? 0 : text.size();
  if (side == Side::kLeft) {
    // Unlike string_view::find, memmem is linear on every input.
    const auto* match = static_cast<const char*>(memmem(text.data(), text.size(), needle.data(), needle.size()));
    arena.charge_scan(match != nullptr ? match - text.data() + needle.size() : text.size());
    return match != nullptr ? match - text.data() : kNotFound;
  }
  for (size_t at = text.size() - needle.size() + 1; at-- > 0;) {
    const bool possible = text[at] == needle.front();
    arena.charge_scan(possible ? needle.size() : 0);
    if (possible && text.substr(at).starts_with(needle)) return at;
  }
  return kNotFound;
}

size_t offset_of(Arena& arena, std::string_view text, int64_t index) {
  if (index >= 0) return charged_run(arena, text, Side::kLeft, [&](int32_t) { return index-- > 0; });
  return text.size() - charged_run(arena, text, Side::kRight, [&](int32_t) { return index++ < 0; });
}

Text strip(Arena& arena, const Text& text, const Value& characters, Side side) {
  size_t size = 0;
  if (characters.is<None>()) {
    size = charged_run(arena, text.view(), side, is_space);
  } else {
    const std::string_view set = characters.to_text().view();
    size = run_size(text.view(), side, [&](int32_t code) {
      return charged_run(arena, set, Side::kLeft, [&](int32_t member) { return member != code; }) < set.size();
    });
    arena.charge(size);
  }
  return side == Side::kLeft ? text.substr(size) : text.substr(0, text.size() - size);
}

Text strip(Arena& arena, const Text& text, const Value& characters) {
  return strip(arena, strip(arena, text, characters, Side::kLeft), characters, Side::kRight);
}

List split(Arena& arena, const Text& text, const Value& separator, int64_t max_splits, Side side) {
  const bool at_spaces = separator.is<None>();
  const std::string_view needle = at_spaces ? "" : separator.to_text().view();
  if (!at_spaces && needle.empty()) throw Error("cannot split at an empty separator");
  List parts;
  Text rest = text;
  while (true) {
    if (at_spaces) rest = strip(arena, rest, None(), side);
    if (static_cast<int64_t>(parts.size()) == max_splits) break;
    const size_t at = at_spaces ? find_word_end(arena, rest.view(), side) : find(arena, rest.view(), needle, side);
    if (at == kNotFound) break;
    const Text before = rest.substr(0, at);
    const Text after = rest.substr(at + needle.size());
    parts.push_back(arena, side == Side::kLeft ? before : after);
    rest = side == Side::kLeft ? after : before;
  }
  if (!at_spaces || !rest.empty()) parts.push_back(arena, rest);
  return side == Side::kLeft ? parts : parts.reversed();
}

List split_lines(Arena& arena, const Text& text, bool keep_ends) {
  List lines;
  for (Text rest = text; !rest.empty();) {
    const size_t size = charged_run(arena, rest.view(), Side::kLeft, [](int32_t code) { return !is_line_break(code); });
    const std::string_view tail = rest.view().substr(size);
    const size_t ending = tail.empty() ? 0 : tail.starts_with("\r\n") ? 2 : decode(tail).size;
    lines.push_back(arena, rest.substr(0, keep_ends ? size + ending : size));
    rest = rest.substr(size + ending);
  }
  return lines;
}

Text join(Arena& arena, const List& items, const Text& separator) {
  TextBuilder out(arena);
  for (size_t i = 0; i < items.size(); ++i) {
    if (i > 0) out.append(separator);
    print(out, items[i]);
  }
  return out.finish();
}

Text replace(Arena& arena, const Text& text, const Text& old, const Text& replacement, int64_t max_count) {
  TextBuilder out(arena);
  Text rest = text;
  for (int64_t count = 0; count != max_count; ++count) {
    size_t at = find(arena, rest.view(), old.view());
    // An empty string occurs before each character and at the end.
    if (old.empty() && count > 0) at = rest.empty() ? kNotFound : decode(rest.view()).size;
    if (at == kNotFound) break;
    out.append(rest.substr(0, at));
    out.append(replacement);
    rest = rest.substr(at + old.size());
  }
  out.append(rest);
  return out.finish();
}

Text change_case(Arena& arena, const Text& text, Case wanted) {
  TextBuilder out(arena);
  bool capital = wanted != Case::kLower;
  out.append_replacing(text, [&](int32_t code, std::string& changed) {
    if (capital) {
      encode_capital(code, wanted == Case::kCapitalized || wanted == Case::kTitle, changed);
    } else if (const int32_t lower = utf8proc_tolower(code); lower != code) {
      encode(lower, changed);
    }
    capital = is_followed_by_capital(code, wanted);
  });
  return out.finish().with_markup(text.is_markup() && wanted != Case::kJinjaTitle);
}

Text escape_html(Arena& arena, const Text& text) {
  if (text.is_markup()) return text;
  TextBuilder out(arena);
  out.append_replacing(text, [](int32_t code, std::string& escape) {
    if (code == '&') escape = "&amp;";
    if (code == '<') escape = "&lt;";
    if (code == '>') escape = "&gt;";
    if (code == '"') escape = "&#34;";
    if (code == '\'') escape = "&#39;";
  });
  return out.finish().with_markup(true);
}

}  // namespace brasa::jinja
