// Calls, tests and global functions. Filters and methods have files of their own.

#include "jinja/builtins.h"

#include <ctime>
#include <string>

#include "jinja/operators.h"
#include "jinja/print.h"
#include "jinja/template.h"

namespace brasa::jinja {
namespace {

template <class... Types>
Value is_one_of(const Call& call) {
  return (call.self.is<Types>() || ...);
}

template <bool kWanted>
Value is_boolean(const Call& call) {
  return call.self.is<bool>() && call.self.truthy() == kWanted;
}

template <Operator kOperator>
Value holds(const Call& call) {
  const auto [other] = call.bind({{"other"}});
  return apply(call.arena, kOperator, call.self, other);
}

Value has_remainder(const Call& call, const Value& divisor, int remainder) {
  return equal(call.arena, apply(call.arena, Operator::kModulo, call.self, divisor), remainder);
}

Value is_sequence(const Call& call) {
  if (const auto* list = call.self.get<List>()) return list->kind() != List::Kind::kGenerator;
  return is_one_of<Text, const Dict*, Undefined>(call);
}

// Values here have no identity. Templates ask for it only of none and the booleans, where equality gives the answer.
Value is_same(const Call& call) {
  const auto [other] = call.bind({{"other"}});
  return call.self.type_name() == other.type_name() && equal(call.arena, call.self, other);
}

constexpr Builtin kTests[] = {
    {"defined", [](const Call& call) -> Value { return !call.self.is<Undefined>(); }},
    {"undefined", is_one_of<Undefined>},
    {"none", is_one_of<None>},
    {"boolean", is_one_of<bool>},
    {"true", is_boolean<true>},
    {"false", is_boolean<false>},
    {"integer", is_one_of<int64_t, HugeInteger>},
    {"float", is_one_of<double>},
    {"number", is_one_of<bool, int64_t, HugeInteger, double>},
    {"string", is_one_of<Text>},
    {"mapping", is_one_of<const Dict*>},
    {"iterable", is_one_of<Text, List, const Dict*, Loop*, Undefined>},
    {"sequence", is_sequence},
    {"callable", is_one_of<Macro, Function, Loop*, Undefined>},
    {"sameas", is_same},
    {"even", [](const Call& call) { return has_remainder(call, 2, 0); }},
    {"odd", [](const Call& call) { return has_remainder(call, 2, 1); }},
    {"divisibleby", [](const Call& call) { return has_remainder(call, call.bind({{"num"}})[0], 0); }},
    {"in", holds<Operator::kIn>},
    {"==", holds<Operator::kEqual>},
    {"eq", holds<Operator::kEqual>},
    {"equalto", holds<Operator::kEqual>},
    {"!=", holds<Operator::kNotEqual>},
    {"ne", holds<Operator::kNotEqual>},
    {"<", holds<Operator::kLess>},
    {"lt", holds<Operator::kLess>},
    {"lessthan", holds<Operator::kLess>},
    {"<=", holds<Operator::kLessOrEqual>},
    {"le", holds<Operator::kLessOrEqual>},
    {">", holds<Operator::kGreater>},
    {"gt", holds<Operator::kGreater>},
    {"greaterthan", holds<Operator::kGreater>},
    {">=", holds<Operator::kGreaterOrEqual>},
    {"ge", holds<Operator::kGreaterOrEqual>},
};

Value range(const Call& call) {
  constexpr int64_t kMaxBound = (1 << 30) - 1;  // so that any distance in a range fits the 32 bits of a List
  const auto [first, second, third] = call.bind({{"start"}, {"stop", 0}, {"step", 1}});
  const bool from_zero = call.positional.size() == 1;
  const int64_t start = from_zero ? 0 : first.to_integer();
  const int64_t stop = (from_zero ? first : second).to_integer();
  const int64_t step = third.to_integer();
  if (step == 0) throw Error("a range's step is zero");
  if (std::min({start, stop, step}) < -kMaxBound || std::max({start, stop, step}) > kMaxBound) {
    throw Error("a range goes beyond {}", kMaxBound);
  }
  const int64_t size = std::max<int64_t>(0, (stop - start + step - (step > 0 ? 1 : -1)) / step);
  if (size > kMaxRangeSize) throw Error("a range has more than {} items", kMaxRangeSize);
  return List::range(start, step, size);
}

// From a dict or pairs, then from keywords.
Dict* make_dict(const Call& call) {
  Arena& arena = call.arena;
  auto* dict = arena.make<Dict>();
  for (const Value& source : call.positional) {
    const List pairs = source.dict() != nullptr ? items_of(arena, *source.dict()) : iterate(arena, source);
    for (const Value& item : pairs) {
      const List pair = iterate(arena, item);
      if (pair.size() != 2) throw Error("a dict is made of pairs");
      dict->set(arena, pair[0], pair[1]);
    }
  }
  for (const auto& [name, value] : call.keywords) dict->set(arena, Text(name), value);
  return dict;
}

Value raise_exception(const Call& call) { throw RaisedError(str(call.arena, call.bind({{"message"}})[0]).view()); }

Value strftime_now(const Call& call) {
  const Text format = call.bind({{"format"}})[0].to_text();
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  char date[1024];
  call.arena.charge(sizeof date + format.size());
  // The added character tells an empty date from one that does not fit.
  const size_t size = std::strftime(date, sizeof date, std::string(".").append(format.view()).c_str(), &local);
  if (size == 0) throw Error("a date is longer than {} bytes", sizeof date - 2);
  TextBuilder out(call.arena);
  out.append({date + 1, size - 1}, format.has_untrusted());
  return out.finish();
}

constexpr Builtin kFunctions[] = {
    {"range", range},
    {"dict", [](const Call& call) -> Value { return make_dict(call); }},
    {"namespace", [](const Call& call) -> Value { return Namespace{make_dict(call)}; }},
    {"raise_exception", raise_exception},
    {"strftime_now", strftime_now},
};

}  // namespace

const Value* Call::keyword(std::string_view name) const {
  arena.charge(keywords.size());
  const auto found = std::ranges::find(keywords, name, &Keyword::name);
  return found != keywords.end() ? &found->value : nullptr;
}

void Call::bind(std::span<const Parameter> parameters, std::span<Value> values) const {
  if (positional.size() > parameters.size()) throw Error("more than {} arguments", parameters.size());
  std::ranges::copy(positional, values.begin());
  const auto rest = parameters.subspan(positional.size());
  for (const Keyword& given : keywords) {
    if (std::ranges::find(rest, given.name, &Parameter::name) == rest.end()) {
      throw Error("unexpected argument '{}'", given.name);
    }
  }
  for (size_t i = positional.size(); i < parameters.size(); ++i) {
    const auto& [name, fallback] = parameters[i];
    if (const Value* given = keyword(name)) {
      values[i] = *given;
    } else if (fallback) {
      values[i] = *fallback;
    } else {
      throw Error("missing argument '{}'", name);
    }
  }
}

const Builtin* find_test(std::string_view name) { return find_builtin(kTests, name); }

const Builtin* find_function(std::string_view name) { return find_builtin(kFunctions, name); }

}  // namespace brasa::jinja
