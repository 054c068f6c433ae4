#include "jinja/value.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "base/error.h"

namespace brasa::jinja {
namespace {

constexpr size_t kMaxUnindexedEntries = 8;

// Wide enough to hold any integer exactly.
std::optional<long double> exact_number(const Value& value) {
  if (const auto integer = value.integer()) return *integer;
  if (const auto* huge = value.get<HugeInteger>()) return huge->value;
  return value.number();
}

size_t hash(Arena& arena, const Value& key) {
  if (const auto* text = key.get<Text>()) {
    arena.charge_scan(text->size());
    return std::hash<std::string_view>()(text->view());
  }
  return std::hash<double>()(key.number().value_or(0));
}

// The number of leading items that two lists share.
size_t common_prefix(Arena& arena, const List& left, const List& right, int depth) {
  size_t count = 0;
  while (count < left.size() && count < right.size() && equal(arena, left[count], right[count], depth + 1)) ++count;
  return count;
}

}  // namespace

List List::range(int32_t first, int32_t step, size_t size) {
  List list;
  list.first_ = first;
  list.step_ = step;
  list.size_ = size;
  return list;
}

List List::as(Kind kind) const {
  List list = *this;
  list.kind_ = kind;
  return list;
}

List List::slice(int64_t first, int64_t step, size_t size) const {
  if (size == 0) return List().as(kind_);
  List list = *this;
  list.first_ = first_ + first * step_;
  list.step_ = size == 1 ? 1 : step * step_;
  list.size_ = size;
  return list;
}

void List::push_back(Arena& arena, const Value& item) {
  arena.charge(1);
  if (array_ == nullptr || step_ != 1 || first_ + size_ != array_->size()) {
    auto* copy = arena.make<ArenaVector<Value>>();
    for (const Value& old : *this) copy->push_back(arena, old);
    array_ = copy;
    first_ = 0;
    step_ = 1;
  }
  array_->push_back(arena, item);
  ++size_;
}

std::optional<int64_t> Value::integer() const {
  if (const auto* value = get<int64_t>()) return *value;
  if (const auto* value = get<bool>()) return *value;
  return std::nullopt;
}

std::optional<double> Value::number() const {
  if (const auto* value = get<double>()) return *value;
  if (const auto* huge = get<HugeInteger>()) return huge->value;
  return integer();
}

const Text& Value::to_text() const {
  if (const auto* text = get<Text>()) return *text;
  fail_expected("a string");
}

const Dict& Value::to_dict() const {
  if (const Dict* value = dict()) return *value;
  fail_expected("a dict");
}

int64_t Value::to_integer() const {
  if (const auto value = integer()) return *value;
  fail_expected("an integer");
}

double Value::to_number() const {
  if (const auto value = number()) return *value;
  fail_expected("a number");
}

void Value::fail_expected(std::string_view what) const {
  const auto* undefined = get<Undefined>();
  if (undefined != nullptr && !undefined->name.empty()) throw Error("'{}' is undefined", undefined->name);
  throw Error("expected {}, got {}", what, type_name());
}

bool Value::truthy() const {
  if (const auto* flag = get<bool>()) return *flag;
  if (const auto* text = get<Text>()) return !text->empty();
  if (const auto* list = get<List>()) return !list->empty() || list->kind() == List::Kind::kGenerator;
  if (const Dict* value = dict()) return value->size() > 0;
  if (const auto value = number()) return *value != 0;
  return !is<Undefined>() && !is<None>();
}

std::string_view Value::type_name() const {
  static constexpr std::string_view kNames[] = {"undefined", "none", "bool",      "int",   "int",  "float",   "string",
                                                "list",      "dict", "namespace", "macro", "loop", "function"};
  static_assert(std::size(kNames) == std::variant_size_v<Variant>);
  return kNames[variant_.index()];
}

bool Dict::is_key(const Value& value) {
  return value.is<Text>() || value.number() || value.is<None>() || value.is<Undefined>();
}

uint32_t& Dict::slot(Arena& arena, const Value& key) const {
  for (size_t probe = hash(arena, key);; ++probe) {
    uint32_t& candidate = slots_[probe & (slots_.size() - 1)];
    if (candidate == 0 || equal(arena, entries()[candidate - 1].key, key)) return candidate;
  }
}

Dict::Entry* Dict::find_entry(Arena& arena, const Value& key) const {
  if (!is_key(key)) key.fail_expected("a string or a number as a key");
  if (!slots_.empty()) {
    const uint32_t found = slot(arena, key);
    return found == 0 ? nullptr : &entries_.items()[found - 1];
  }
  for (Entry& entry : entries_.items()) {
    if (equal(arena, entry.key, key)) return &entry;
  }
  return nullptr;
}

const Value* Dict::find(Arena& arena, const Value& key) const {
  const Entry* entry = find_entry(arena, key);
  return entry != nullptr ? &entry->value : nullptr;
}

void Dict::set(Arena& arena, const Value& key, const Value& value) {
  if (Entry* entry = find_entry(arena, key)) {
    entry->value = value;
    return;
  }
  entries_.push_back(arena, {.key = key, .value = value});
  if (size() <= kMaxUnindexedEntries) return;
  size_t indexed = size() - 1;
  if (2 * size() > slots_.size()) {
    const size_t count = std::bit_ceil(2 * size());
    slots_ = {arena.allocate<uint32_t>(count), count};
    std::ranges::fill(slots_, 0);
    indexed = 0;
  }
  for (; indexed < size(); ++indexed) slot(arena, entries()[indexed].key) = indexed + 1;
}

List make_tuple(Arena& arena, std::span<const Value> items) {
  List tuple;
  for (const Value& item : items) tuple.push_back(arena, item);
  return tuple.as(List::Kind::kTuple);
}

List items_of(Arena& arena, const Dict& dict) {
  List items;
  for (const auto& [key, value] : dict.entries()) items.push_back(arena, make_tuple(arena, {{key, value}}));
  return items;
}

List iterate(Arena& arena, const Value& value) {
  if (const auto* list = value.get<List>()) return list->as(List::Kind::kList);
  List items;
  if (const Dict* dict = value.dict()) {
    for (const auto& entry : dict->entries()) items.push_back(arena, entry.key);
  } else if (const auto* text = value.get<Text>()) {
    for (Text rest = text->with_markup(false); !rest.empty();) {
      const size_t size = decode(rest.view()).size;
      items.push_back(arena, rest.substr(0, size));
      rest = rest.substr(size);
    }
  } else if (!value.is<Undefined>()) {
    value.fail_expected("something to iterate over");
  }
  return items;
}

int64_t length(Arena& arena, const Value& value) {
  if (const auto* text = value.get<Text>()) {
    arena.charge(text->size() / 8);
    return std::ranges::count_if(text->view(), [](char byte) { return (byte & 0xC0) != 0x80; });
  }
  if (const auto* list = value.get<List>()) return list->size();
  if (const Dict* dict = value.dict()) return dict->size();
  if (value.is<Undefined>()) return 0;
  value.fail_expected("something with a length");
}

bool equal(Arena& arena, const Value& left, const Value& right, int depth) {
  if (const auto* a = left.get<Text>()) {
    const auto* b = right.get<Text>();
    const bool same_size = b != nullptr && a->size() == b->size();
    arena.charge_scan(same_size ? a->size() : 0);
    return same_size && a->view() == b->view();
  }
  arena.charge_nested(depth);
  if (const auto a = exact_number(left)) return a == exact_number(right);
  if (const auto* a = left.get<List>()) {
    const auto* b = right.get<List>();
    return b != nullptr && a->kind() == b->kind() && a->size() == b->size() &&
           common_prefix(arena, *a, *b, depth) == a->size();
  }
  if (const Dict* a = left.dict()) {
    const Dict* b = right.dict();
    if (a == b) return true;
    return b != nullptr && a->size() == b->size() && std::ranges::all_of(a->entries(), [&](const Dict::Entry& entry) {
             const Value* other = b->find(arena, entry.key);
             return other != nullptr && equal(arena, entry.value, *other, depth + 1);
           });
  }
  if (const auto* a = left.get<Namespace>()) {
    return right.is<Namespace>() && a->attributes == right.get<Namespace>()->attributes;
  }
  return (left.is<None>() && right.is<None>()) || (left.is<Undefined>() && right.is<Undefined>());
}

std::partial_ordering compare(Arena& arena, const Value& left, const Value& right, int depth) {
  arena.charge_nested(depth);
  if (const auto a = exact_number(left)) {
    if (const auto b = exact_number(right)) return *a <=> *b;
    right.fail_expected("a number to compare with");
  }
  if (const auto* a = left.get<Text>()) {
    // UTF-8 sorts as its code points do.
    const std::string_view b = right.to_text().view();
    arena.charge_scan(std::min(a->size(), b.size()));
    return a->view() <=> b;
  }
  const auto* a = left.get<List>();
  const auto* b = right.get<List>();
  if (a == nullptr) left.fail_expected("a number, a string or a list to compare");
  if (b == nullptr || a->kind() != b->kind()) right.fail_expected("a sequence of the same type to compare with");
  const size_t shared = common_prefix(arena, *a, *b, depth);
  if (shared == a->size() || shared == b->size()) return a->size() <=> b->size();
  return compare(arena, (*a)[shared], (*b)[shared], depth + 1);
}

List sort_by_key(Arena& arena, std::span<Dict::Entry> entries, bool reverse) {
  std::ranges::stable_sort(entries, [&](const Dict::Entry& a, const Dict::Entry& b) {
    const auto order = compare(arena, a.key, b.key);
    return reverse ? std::is_gt(order) : std::is_lt(order);
  });
  List values;
  for (const auto& entry : entries) values.push_back(arena, entry.value);
  return values;
}

}  // namespace brasa::jinja
