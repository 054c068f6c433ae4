// The methods of Python's str, list and dict that templates use.

#include <charconv>

#include "base/error.h"
#include "jinja/builtins.h"
#include "jinja/print.h"
#include "jinja/strings.h"

namespace brasa::jinja {
namespace {

constexpr size_t kNotFound = std::string_view::npos;

template <Side kSide>
Value strip_side(const Call& call) {
  return strip(call.arena, call.self.to_text(), call.bind({{"chars", None()}})[0], kSide);
}

Value strip_both(const Call& call) { return strip(call.arena, call.self.to_text(), call.bind({{"chars", None()}})[0]); }

template <Side kSide>
Value split_from(const Call& call) {
  const auto [separator, max_splits] = call.bind({{"sep", None()}, {"maxsplit", -1}});
  return split(call.arena, call.self.to_text(), separator, max_splits.to_integer(), kSide);
}

Value splitlines(const Call& call) {
  return split_lines(call.arena, call.self.to_text(), call.bind({{"keepends", false}})[0].truthy());
}

bool has_affix(const Call& call, const Value& affix, Side side) {
  const std::string_view text = call.self.to_text().view();
  const std::string_view part = affix.to_text().view();
  call.arena.charge_scan(part.size());
  return side == Side::kLeft ? text.starts_with(part) : text.ends_with(part);
}

template <Side kSide>
Value has_any_affix(const Call& call) {
  const auto [affixes] = call.bind({{"affix"}});
  const auto* tuple = affixes.get<List>();
  if (tuple == nullptr || tuple->kind() != List::Kind::kTuple) return has_affix(call, affixes, kSide);
  for (const Value& affix : *tuple) {
    if (has_affix(call, affix, kSide)) return true;
  }
  return false;
}

template <Side kSide>
Value remove_affix(const Call& call) {
  const auto [affix] = call.bind({{"affix"}});
  const Text& text = call.self.to_text();
  const size_t size = has_affix(call, affix, kSide) ? affix.to_text().size() : 0;
  return text.substr(kSide == Side::kLeft ? size : 0, text.size() - size);
}

template <Side kSide>
Value find_from(const Call& call) {
  const auto [needle, start] = call.bind({{"sub"}, {"start", 0}});
  const Text& text = call.self.to_text();
  const size_t begin = offset_of(call.arena, text.view(), start.to_integer());
  const size_t at = find(call.arena, text.view().substr(begin), needle.to_text().view(), kSide);
  return at == kNotFound ? -1 : length(call.arena, text.substr(0, begin + at));
}

Value count_substrings(const Call& call) {
  const auto [needle] = call.bind({{"sub"}});
  if (needle.to_text().empty()) return length(call.arena, call.self) + 1;
  return length(call.arena, split(call.arena, call.self.to_text(), needle, -1)) - 1;
}

Value replace_substrings(const Call& call) {
  const auto [old, replacement, count] = call.bind({{"old"}, {"new"}, {"count", -1}});
  return replace(call.arena, call.self.to_text(), old.to_text(), replacement.to_text(), count.to_integer());
}

Value join_strings(const Call& call) {
  const List items = iterate(call.arena, call.bind({{"iterable"}})[0]);
  for (const Value& item : items) item.to_text();
  return join(call.arena, items, call.self.to_text());
}

template <Case kCase>
Value with_case(const Call& call) {
  return change_case(call.arena, call.self.to_text(), kCase);
}

// The argument that a field names: {}, {0} or {name}.
const Value& format_argument(const Call& call, std::string_view field, size_t& next) {
  if (const Value* value = call.keyword(field)) return *value;
  size_t index = next;
  if (field.empty()) {
    ++next;
  } else if (const auto [end, error] = std::from_chars(field.begin(), field.end(), index);
             end != field.end() || error != std::errc()) {
    throw Error("a format field is not empty, a number or the name of an argument");
  }
  if (index >= call.positional.size()) throw Error("too few arguments for a format");
  return call.positional[index];
}

Value format(const Call& call) {
  TextBuilder out(call.arena);
  Text rest = call.self.to_text();
  size_t next = 0;
  for (size_t at = 0; (at = rest.view().find_first_of("{}")) != kNotFound;) {
    const std::string_view tail = rest.view().substr(at);
    const bool doubled = tail.size() > 1 && tail[1] == tail[0];
    const size_t close = doubled ? 1 : tail.find('}');
    if (close == 0 || close == kNotFound) throw Error("a format has an unmatched brace");
    call.arena.charge(at + close);
    out.append(rest.substr(0, doubled ? at + 1 : at));
    if (!doubled) print(out, format_argument(call, tail.substr(1, close - 1), next));
    rest = rest.substr(at + close + 1);
  }
  out.append(rest);
  return out.finish();
}

constexpr Builtin kStringMethods[] = {
    {"capitalize", with_case<Case::kCapitalized>},
    {"count", count_substrings},
    {"endswith", has_any_affix<Side::kRight>},
    {"find", find_from<Side::kLeft>},
    {"format", format},
    {"join", join_strings},
    {"lower", with_case<Case::kLower>},
    {"lstrip", strip_side<Side::kLeft>},
    {"removeprefix", remove_affix<Side::kLeft>},
    {"removesuffix", remove_affix<Side::kRight>},
    {"replace", replace_substrings},
    {"rfind", find_from<Side::kRight>},
    {"rsplit", split_from<Side::kRight>},
    {"rstrip", strip_side<Side::kRight>},
    {"split", split_from<Side::kLeft>},
    {"splitlines", splitlines},
    {"startswith", has_any_affix<Side::kLeft>},
    {"strip", strip_both},
    {"title", with_case<Case::kTitle>},
    {"upper", with_case<Case::kUpper>},
};

Value count_items(const Call& call) {
  const auto [wanted] = call.bind({{"value"}});
  int64_t count = 0;
  for (const Value& item : iterate(call.arena, call.self)) count += equal(call.arena, item, wanted) ? 1 : 0;
  return count;
}

Value index_of_item(const Call& call) {
  const auto [wanted] = call.bind({{"value"}});
  int64_t index = 0;
  for (const Value& item : iterate(call.arena, call.self)) {
    if (equal(call.arena, item, wanted)) return index;
    ++index;
  }
  throw Error("the value is not in the list");
}

constexpr Builtin kListMethods[] = {{"count", count_items}, {"index", index_of_item}};

Value get(const Call& call) {
  const auto [key, fallback] = call.bind({{"key"}, {"default", None()}});
  const Value* value = call.self.to_dict().find(call.arena, key);
  return value != nullptr ? *value : fallback;
}

Value values(const Call& call) {
  List list;
  for (const auto& entry : call.self.to_dict().entries()) list.push_back(call.arena, entry.value);
  return list;
}

constexpr Builtin kDictMethods[] = {
    {"get", get},
    {"items", [](const Call& call) -> Value { return items_of(call.arena, call.self.to_dict()); }},
    {"keys", [](const Call& call) -> Value { return iterate(call.arena, call.self); }},
    {"values", values},
};

Value cycle(const Call& call) {
  if (call.positional.empty()) throw Error("nothing to cycle through");
  return call.positional[(*call.self.get<Loop*>())->index % call.positional.size()];
}

constexpr Builtin kLoopMethods[] = {{"cycle", cycle}};

}  // namespace

const Builtin* find_method(const Value& object, std::string_view name) {
  if (object.dict() != nullptr) return find_builtin(kDictMethods, name);
  if (object.is<Text>()) return find_builtin(kStringMethods, name);
  if (object.is<List>()) return find_builtin(kListMethods, name);
  return object.is<Loop*>() ? find_builtin(kLoopMethods, name) : nullptr;
}

}  // namespace brasa::jinja
