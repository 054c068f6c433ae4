#include "jinja/operators.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "jinja/builtins.h"
#include "jinja/print.h"
#include "jinja/strings.h"

namespace brasa::jinja {
namespace {

using enum Operator;

int64_t narrow(__int128 value) {
  if (value != static_cast<int64_t>(value)) throw Error("an integer needs more than 64 bits");
  return static_cast<int64_t>(value);
}

int64_t integer_arithmetic(Operator op, __int128 a, __int128 b) {
  if (op == kAdd) return narrow(a + b);
  if (op == kSubtract) return narrow(a - b);
  if (op == kMultiply) return narrow(a * b);
  if (op == kPower) {
    __int128 result = 1;
    for (; b > 0; b /= 2) {
      if (b % 2 != 0) result = narrow(result * a);
      if (b > 1) a = narrow(a * a);
    }
    return narrow(result);
  }
  // Division rounds down, so the remainder has the divisor's sign.
  const __int128 remainder = (a % b + b) % b;
  return narrow(op == kModulo ? remainder : (a - remainder) / b);
}

double float_arithmetic(Operator op, double a, double b) {
  if (op == kAdd) return a + b;
  if (op == kSubtract) return a - b;
  if (op == kMultiply) return a * b;
  if (op == kDivide) return a / b;
  if (op == kPower) {
    const double power = std::pow(a, b);
    if (!std::isfinite(power)) throw Error("a power is not a finite real number");
    return power;
  }
  const double remainder = std::fmod(a, b);
  const bool wraps = remainder != 0 && (remainder < 0) != (b < 0);
  if (op == kModulo) return wraps ? remainder + b : std::copysign(remainder, b);
  return std::copysign(std::round((a - remainder) / b) - (wraps ? 1 : 0), a / b);
}

Value arithmetic(Operator op, const Value& left, const Value& right) {
  const double a = left.to_number();
  const double b = right.to_number();
  if (b == 0 && (op == kDivide || op == kFloorDivide || op == kModulo)) throw Error("division by zero");
  if (left.integer() && right.integer() && op != kDivide && (op != kPower || b >= 0)) {
    return integer_arithmetic(op, left.to_integer(), right.to_integer());
  }
  return float_arithmetic(op, a, b);
}

Text concatenate(Arena& arena, const Text& left, const Value& right) {
  TextBuilder out(arena, left);
  print(out, right);
  return out.finish();
}

Value add(Arena& arena, const Value& left, const Value& right) {
  if (const auto* a = left.get<Text>()) {
    const Text& b = right.to_text();
    if (!a->is_markup() && !b.is_markup()) return concatenate(arena, *a, b);
    return concatenate(arena, escape_html(arena, *a), escape_html(arena, b)).with_markup(true);
  }
  if (const auto* a = left.get<List>()) {
    const auto* b = right.get<List>();
    if (b == nullptr || a->kind() != b->kind()) right.fail_expected("a sequence of the same type to add");
    List sum = *a;
    for (const Value& item : *b) sum.push_back(arena, item);
    return sum;
  }
  return arithmetic(kAdd, left, right);
}

bool is_repeatable(const Value& value) { return value.is<Text>() || value.is<List>(); }

Value repeat(Arena& arena, const Value& sequence, int64_t count) {
  if (const auto* text = sequence.get<Text>()) {
    TextBuilder out(arena);
    for (int64_t i = 0; i < count && !text->empty(); ++i) out.append(*text);
    return out.finish().with_markup(text->is_markup());
  }
  const List& list = *sequence.get<List>();
  List repeated = List().as(list.kind());
  for (int64_t i = 0; i < count && !list.empty(); ++i) {
    for (const Value& item : list) repeated.push_back(arena, item);
  }
  return repeated;
}

bool contains(Arena& arena, const Value& container, const Value& item) {
  if (const auto* text = container.get<Text>()) {
    return find(arena, text->view(), item.to_text().view()) != std::string_view::npos;
  }
  if (const Dict* dict = container.dict()) return dict->find(arena, item) != nullptr;
  for (const Value& candidate : iterate(arena, container)) {
    if (equal(arena, candidate, item)) return true;
  }
  return false;
}

Undefined absent(const Value& key) {
  const auto* name = key.get<Text>();
  return {name != nullptr && !name->has_untrusted() ? name->view() : ""};
}

const Value* find_member(Arena& arena, const Value& object, const Value& key) {
  if (object.is<Undefined>()) object.fail_expected("an object");
  const auto* space = object.get<Namespace>();
  const Dict* dict = space != nullptr ? space->attributes : object.dict();
  return dict != nullptr && Dict::is_key(key) ? dict->find(arena, key) : nullptr;
}

Value character_at(Arena& arena, const Text& text, int64_t index) {
  const size_t at = offset_of(arena, text.view(), index);
  // Offsets are clamped, so an index before the start has the offset of the one after it.
  if (at == text.size() || (index < -1 && offset_of(arena, text.view(), index + 1) == 0)) return Undefined();
  return text.substr(at, decode(text.view().substr(at)).size);
}

List slice_list(const List& list, const Value& start, const Value& stop, int64_t step) {
  const auto size = static_cast<int64_t>(list.size());
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = size + lowest;
  const auto bound = [&](const Value& index, int64_t fallback) {
    if (index.is<None>()) return fallback;
    const int64_t position = index.to_integer();
    return std::clamp(position < 0 ? position + size : position, lowest, highest);
  };
  const int64_t first = bound(start, step > 0 ? lowest : highest);
  const int64_t distance = bound(stop, step > 0 ? highest : lowest) - first;
  const bool any = step > 0 ? distance > 0 : distance < 0;
  return list.slice(first, step, any ? (distance - (step > 0 ? 1 : -1)) / step + 1 : 0);
}

}  // namespace

Value apply(Arena& arena, Operator op, const Value& left, const Value& right) {
  switch (op) {
    case kAdd:
      return add(arena, left, right);
    case kMultiply:
      if (is_repeatable(left)) return repeat(arena, left, right.to_integer());
      if (is_repeatable(right)) return repeat(arena, right, left.to_integer());
      return arithmetic(op, left, right);
    case kModulo:
      if (const auto* format = left.get<Text>()) return format_percent(arena, *format, right);
      return arithmetic(op, left, right);
    case kConcatenate:
      return concatenate(arena, str(arena, left), right);
    case kEqual:
      return equal(arena, left, right);
    case kNotEqual:
      return !equal(arena, left, right);
    case kLess:
      return std::is_lt(compare(arena, left, right));
    case kLessOrEqual:
      return std::is_lteq(compare(arena, left, right));
    case kGreater:
      return std::is_gt(compare(arena, left, right));
    case kGreaterOrEqual:
      return std::is_gteq(compare(arena, left, right));
    case kIn:
      return contains(arena, right, left);
    case kNotIn:
      return !contains(arena, right, left);
    default:
      return arithmetic(op, left, right);
  }
}

Value negate(Arena& arena, const Value& value) {
  return value.integer() ? apply(arena, kSubtract, 0, value) : Value(-value.to_number());
}

Value get_attribute(Arena& arena, const Value& object, const Text& name) {
  if (const Builtin* method = find_method(object, name.view()))
    return Function{.builtin = method, .self = arena.make(object)};
  const Value* member = find_member(arena, object, name);
  return member != nullptr ? *member : absent(name);
}

Value get_item(Arena& arena, const Value& object, const Value& key) {
  if (const Value* member = find_member(arena, object, key)) return *member;
  if (const auto* name = key.get<Text>()) return get_attribute(arena, object, *name);
  if (const auto index = key.integer()) {
    if (const auto* text = object.get<Text>()) return character_at(arena, *text, *index);
    if (const auto* list = object.get<List>(); list != nullptr && list->kind() != List::Kind::kGenerator) {
      const auto size = static_cast<int64_t>(list->size());
      if (*index >= -size && *index < size) return (*list)[*index < 0 ? *index + size : *index];
    }
  }
  return Undefined();
}

Value get_slice(Arena& arena, const Value& object, const Value& start, const Value& stop, const Value& step) {
  const int64_t stride = step.is<None>() ? 1 : step.to_integer();
  if (stride == 0) throw Error("a slice's step is zero");
  if (const auto* list = object.get<List>()) return slice_list(*list, start, stop, stride);
  const auto* text = object.get<Text>();
  if (text == nullptr) object.fail_expected("a list or a string to slice");
  if (stride != 1) {
    return join(arena, slice_list(iterate(arena, object), start, stop, stride), {}).with_markup(text->is_markup());
  }
  const size_t begin = start.is<None>() ? 0 : offset_of(arena, text->view(), start.to_integer());
  const size_t end = stop.is<None>() ? text->size() : offset_of(arena, text->view(), stop.to_integer());
  return text->substr(begin, std::max(begin, end) - begin);
}

}  // namespace brasa::jinja
