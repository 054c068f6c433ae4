#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <variant>

#include "jinja/arena.h"
#include "jinja/text.h"

namespace brasa::jinja {

class Dict;
class Value;
struct Builtin;
struct Statement;

struct Undefined {
  std::string_view name;  // for error messages; never a client's text
};

struct None {};

// A JSON integer above the signed range. It prints exactly and computes as a float.
struct HugeInteger {
  uint64_t value;
};

// A sequence: evenly spaced positions in an array, so that slicing and reversing copy nothing. Without an array the
// positions are themselves the items, which makes a `range`.
class List {
 public:
  // A generator is what `map` and `select` give: it counts as true even when empty, and is no sequence.
  enum class Kind : uint8_t { kList, kTuple, kGenerator };

  struct Iterator {
    const List* list;
    size_t index;
    Value operator*() const;
    void operator++() { ++index; }
    bool operator==(const Iterator&) const = default;
  };

  List() = default;
  static List range(int32_t first, int32_t step, size_t size);

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Value operator[](size_t index) const;
  Iterator begin() const { return {.list = this, .index = 0}; }
  Iterator end() const { return {.list = this, .index = size_}; }

  Kind kind() const { return kind_; }
  List as(Kind kind) const;
  // `size` items, from index `first` on and `step` apart. All must exist.
  List slice(int64_t first, int64_t step, size_t size) const;
  List reversed() const { return slice(static_cast<int64_t>(size_) - 1, -1, size_); }

  // Leaves copies of this list as they are, yet takes constant time unless one of them has grown first.
  void push_back(Arena& arena, const Value& item);

 private:
  ArenaVector<Value>* array_ = nullptr;
  int32_t first_ = 0;
  int32_t step_ = 1;
  uint32_t size_ = 0;
  Kind kind_ = Kind::kList;
};

// The only value that a template can change.
struct Namespace {
  Dict* attributes;
};

// Names a scope on the interpreter's stack. The serial number tells whether that scope is still there.
struct ScopeId {
  uint32_t index = 0;
  uint32_t serial = 0;
};

struct Macro {
  const Statement* definition;
  ScopeId scope;
};

// A `for` statement under way. Its condition is tested as late as possible, since it may read what the body writes.
struct Loop {
  const Statement* statement = nullptr;
  ScopeId scope;
  List candidates;  // not yet tested
  List items;
  size_t index = 0;
};

// A global function, or a method with its object.
struct Function {
  const Builtin* builtin;
  const Value* self = nullptr;
};

// A Python object, as far as templates can tell.
class Value {
  using Variant = std::variant<Undefined, None, bool, int64_t, HugeInteger, double, Text, List, const Dict*, Namespace,
                               Macro, Loop*, Function>;

 public:
  Value() = default;
  template <class T>
    requires std::is_constructible_v<Variant, T>
  Value(T value) : variant_(value) {}

  template <class T>
  bool is() const {
    return std::holds_alternative<T>(variant_);
  }
  template <class T>
  const T* get() const {
    return std::get_if<T>(&variant_);
  }
  const Dict* dict() const { return is<const Dict*>() ? *get<const Dict*>() : nullptr; }
  // As in Python, a boolean is an integer and an integer is a number.
  std::optional<int64_t> integer() const;
  std::optional<double> number() const;

  // These throw if the value has another type.
  const Text& to_text() const;
  const Dict& to_dict() const;
  int64_t to_integer() const;
  double to_number() const;
  [[noreturn]] void fail_expected(std::string_view what) const;

  bool truthy() const;
  std::string_view type_name() const;

 private:
  Variant variant_;
};

inline Value List::operator[](size_t index) const {
  const int64_t position = first_ + static_cast<int64_t>(index) * step_;
  return array_ != nullptr ? array_->items()[position] : Value(position);
}

inline Value List::Iterator::operator*() const { return (*list)[index]; }

// Keeps the order of insertion. Keys are strings, numbers or none.
class Dict {
 public:
  struct Entry {
    Value key;
    Value value;
  };

  static bool is_key(const Value& value);

  std::span<const Entry> entries() const { return entries_.items(); }
  size_t size() const { return entries_.size(); }
  const Value* find(Arena& arena, const Value& key) const;
  void set(Arena& arena, const Value& key, const Value& value);

 private:
  Entry* find_entry(Arena& arena, const Value& key) const;
  uint32_t& slot(Arena& arena, const Value& key) const;

  ArenaVector<Entry> entries_;
  std::span<uint32_t> slots_;  // open addressing: an entry's index plus one, or zero. Small dicts have none.
};

List make_tuple(Arena& arena, std::span<const Value> items);
// The (key, value) tuples.
List items_of(Arena& arena, const Dict& dict);
// What a `for` statement visits: items, keys or characters.
List iterate(Arena& arena, const Value& value);
int64_t length(Arena& arena, const Value& value);

bool equal(Arena& arena, const Value& left, const Value& right, int depth = 0);
std::partial_ordering compare(Arena& arena, const Value& left, const Value& right, int depth = 0);
// Orders the entries' values by their keys, stably.
List sort_by_key(Arena& arena, std::span<Dict::Entry> entries, bool reverse = false);

}  // namespace brasa::jinja
