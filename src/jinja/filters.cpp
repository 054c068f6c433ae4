// Jinja's filters, with the `tojson` of transformers.

#include <charconv>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "base/error.h"
#include "jinja/builtins.h"
#include "jinja/operators.h"
#include "jinja/print.h"
#include "jinja/strings.h"

namespace brasa::jinja {
namespace {

constexpr auto kGenerator = List::Kind::kGenerator;

Text text_of(const Call& call) { return str(call.arena, call.self); }

// Numbers

// Reads a whole string, with optional whitespace and sign.
template <class Number>
std::optional<Number> parse(Arena& arena, const Value& value) {
  const auto* text = value.get<Text>();
  if (text == nullptr) return std::nullopt;
  std::string_view digits = strip(arena, *text).view();
  arena.charge(digits.size());
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  return error == std::errc() && end == digits.end() ? std::optional(number) : std::nullopt;
}

std::optional<double> as_float(const Call& call) {
  if (call.self.is<Undefined>()) call.self.fail_expected("a number");
  return call.self.is<Text>() ? parse<double>(call.arena, call.self) : call.self.number();
}

Value to_float(const Call& call) {
  const auto number = as_float(call);
  return number ? Value(*number) : call.bind({{"default", 0.0}})[0];
}

Value to_int(const Call& call) {
  const auto [fallback] = call.bind({{"default", 0}});
  if (const auto integer = call.self.is<Text>() ? parse<int64_t>(call.arena, call.self) : call.self.integer()) {
    return *integer;
  }
  const auto number = as_float(call);
  if (!number || !std::isfinite(*number)) return fallback;
  if (std::abs(*number) >= 0x1p63) throw Error("an integer needs more than 64 bits");
  return static_cast<int64_t>(*number);
}

Value absolute(const Call& call) {
  if (const auto integer = call.self.integer()) return *integer < 0 ? negate(call.arena, call.self) : *integer;
  return std::abs(call.self.to_number());
}

Value round_number(const Call& call) {
  constexpr int kMaxPrecision = 20;
  const auto [precision, method] = call.bind({{"precision", 0}, {"method", Text("common")}});
  const int64_t places = precision.to_integer();
  if (places < 0 || places > kMaxPrecision) throw Error("round takes a precision from 0 to {}", kMaxPrecision);
  const double number = call.self.to_number();
  const double scale = std::pow(10, places);
  const std::string_view name = method.to_text().view();
  if (name == "ceil" || name == "floor") {
    const double whole = name == "ceil" ? std::ceil(number * scale) : std::floor(number * scale);
    return whole / scale + 0.0;  // -0 + 0 is 0
  }
  if (name != "common") throw Error("round's method is not common, ceil or floor");
  if (const auto integer = call.self.integer()) return *integer;
  // Going through decimal digits rounds the exact value, where scaling would round twice.
  char digits[512];
  std::snprintf(digits, sizeof digits, "%.*f", static_cast<int>(places), number);
  return std::strtod(digits, nullptr);
}

// Strings

template <Case kCase>
Value with_case(const Call& call) {
  return change_case(call.arena, text_of(call), kCase);
}

Value trim(const Call& call) { return strip(call.arena, text_of(call), call.bind({{"chars", None()}})[0]); }

Value replace_text(const Call& call) {
  const auto [old, replacement, count] = call.bind({{"old"}, {"new"}, {"count", None()}});
  return replace(call.arena, text_of(call), str(call.arena, old), str(call.arena, replacement),
                 count.is<None>() ? -1 : count.to_integer());
}

Value format(const Call& call) {
  return format_percent(call.arena, text_of(call), make_tuple(call.arena, call.positional));
}

// A string, or a number of spaces.
Text indentation(Arena& arena, const Value& width) {
  return (width.is<Text>() ? width : apply(arena, Operator::kMultiply, Text(" "), width)).to_text();
}

Value indent(const Call& call) {
  Arena& arena = call.arena;
  const auto [width, first, blank] = call.bind({{"width", 4}, {"first", false}, {"blank", false}});
  const Text margin = indentation(arena, width);
  const List lines = split_lines(arena, apply(arena, Operator::kAdd, call.self, Text("\n")).to_text());
  TextBuilder out(arena);
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i > 0) out.append("\n");
    if (i == 0 ? first.truthy() : blank.truthy() || lines[i].truthy()) out.append(margin);
    print(out, lines[i]);
  }
  return out.finish().with_markup(call.self.to_text().is_markup());
}

Value tojson(const Call& call) {
  const auto [ensure_ascii, width, separators, sort_keys] =
      call.bind({{"ensure_ascii", false}, {"indent", None()}, {"separators", None()}, {"sort_keys", false}});
  JsonStyle style{.ensure_ascii = ensure_ascii.truthy(),
                  .sort_keys = sort_keys.truthy(),
                  .item_separator = Text(width.is<None>() ? ", " : ","),
                  .key_separator = Text(": ")};
  if (!width.is<None>()) style.indent = indentation(call.arena, width);
  if (!separators.is<None>()) {
    const List pair = iterate(call.arena, separators);
    if (pair.size() != 2) throw Error("tojson takes two separators");
    style.item_separator = pair[0].to_text();
    style.key_separator = pair[1].to_text();
  }
  return to_json(call.arena, call.self, style);
}

// Sequences

// Takes from each item what a filter's `attribute` argument names: a key, an index, a dotted path, or none for the
// item.
class Selector {
 public:
  Selector(Arena& arena, const Value& attribute, bool ignore_case = false, const Value& fallback = None())
      : arena_(arena), ignore_case_(ignore_case), fallback_(fallback) {
    if (const auto* path = attribute.get<Text>()) {
      for (const Value& part : split(arena, *path, Text("."), -1)) {
        const auto index = parse<int64_t>(arena, part);
        path_.push_back(arena, index && *index >= 0 ? Value(*index) : part);
      }
    } else if (!attribute.is<None>()) {
      path_.push_back(arena, attribute);
    }
  }

  Value operator()(Value item) const {
    arena_.charge(1 + path_.size());
    for (const Value& key : path_) {
      item = get_item(arena_, item, key);
      if (item.is<Undefined>() && !fallback_.is<None>()) item = fallback_;
    }
    return ignore_case_ && item.is<Text>() ? change_case(arena_, item.to_text(), Case::kLower) : item;
  }

  List all(const Value& items) const {
    List selected;
    for (const Value& item : iterate(arena_, items)) selected.push_back(arena_, (*this)(item));
    return selected;
  }

 private:
  Arena& arena_;
  bool ignore_case_;
  Value fallback_;
  List path_;
};

// The filters that take (case_sensitive, attribute).
Selector key_selector(const Call& call) {
  const auto [case_sensitive, attribute] = call.bind({{"case_sensitive", false}, {"attribute", None()}});
  return {call.arena, attribute, !case_sensitive.truthy()};
}

template <Side kSide>
Value end_item(const Call& call) {
  const Value items = call.self.is<Text>() ? call.self : iterate(call.arena, call.self);
  return get_item(call.arena, items, kSide == Side::kLeft ? 0 : -1);
}

Value reverse(const Call& call) {
  if (call.self.is<Text>()) return get_slice(call.arena, call.self, None(), None(), -1);
  // Jinja cannot walk a generator backwards, so it makes a list of it.
  const auto* list = call.self.get<List>();
  const List reversed = iterate(call.arena, call.self).reversed();
  return list != nullptr && list->kind() == kGenerator ? reversed : reversed.as(kGenerator);
}

Value items(const Call& call) {
  return (call.self.is<Undefined>() ? List() : items_of(call.arena, call.self.to_dict())).as(kGenerator);
}

Value join_items(const Call& call) {
  const auto [separator, attribute] = call.bind({{"d", Text()}, {"attribute", None()}});
  return join(call.arena, Selector(call.arena, attribute).all(call.self), str(call.arena, separator));
}

Value sum(const Call& call) {
  auto [attribute, total] = call.bind({{"attribute", None()}, {"start", 0}});
  for (const Value& item : Selector(call.arena, attribute).all(call.self)) {
    total = apply(call.arena, Operator::kAdd, total, item);
  }
  return total;
}

template <Operator kBetter>
Value extreme(const Call& call) {
  const List candidates = iterate(call.arena, call.self);
  const List keys = key_selector(call).all(candidates);
  size_t best = 0;
  for (size_t i = 1; i < keys.size(); ++i) {
    if (apply(call.arena, kBetter, keys[i], keys[best]).truthy()) best = i;
  }
  return candidates.empty() ? Value() : candidates[best];
}

Value unique(const Call& call) {
  const Selector key = key_selector(call);
  Dict seen;
  List kept;
  for (const Value& item : iterate(call.arena, call.self)) {
    seen.set(call.arena, key(item), true);
    if (seen.size() > kept.size()) kept.push_back(call.arena, item);
  }
  return kept.as(kGenerator);
}

Value sort(const Call& call) {
  Arena& arena = call.arena;
  const auto [descending, case_sensitive, attribute] =
      call.bind({{"reverse", false}, {"case_sensitive", false}, {"attribute", None()}});
  ArenaVector<Dict::Entry> keyed;
  for (const Value& item : iterate(arena, call.self)) keyed.push_back(arena, {.key = List(), .value = item});
  // The key is a list, with one item for each of the attributes that commas separate.
  const auto* names = attribute.get<Text>();
  for (const Value& name :
       names != nullptr ? split(arena, *names, Text(","), -1) : make_tuple(arena, {&attribute, 1})) {
    const Selector select(arena, name, !case_sensitive.truthy());
    for (auto& [key, item] : keyed.items()) {
      List longer = *key.get<List>();
      longer.push_back(arena, select(item));
      key = longer;
    }
  }
  return sort_by_key(arena, keyed.items(), descending.truthy());
}

Value dictsort(const Call& call) {
  const auto [case_sensitive, by, descending] =
      call.bind({{"case_sensitive", false}, {"by", Text("key")}, {"reverse", false}});
  const std::string_view part = by.to_text().view();
  if (part != "key" && part != "value") throw Error("dictsort sorts by key or by value");
  const Selector key(call.arena, part == "key" ? 0 : 1, !case_sensitive.truthy());
  ArenaVector<Dict::Entry> keyed;
  for (const Value& pair : items_of(call.arena, call.self.to_dict())) {
    keyed.push_back(call.arena, {.key = key(pair), .value = pair});
  }
  return sort_by_key(call.arena, keyed.items(), descending.truthy());
}

// Runs the filter or test that the argument at `position` names, with the arguments after it.
Value run_named(const Builtin& builtin, const Value& subject, Call call, size_t position) {
  call.self = subject;
  call.positional = call.positional.subspan(position + 1);
  return builtin.run(call);
}

Value map(const Call& call) {
  if (!call.self.truthy()) return List().as(kGenerator);
  if (call.positional.empty()) {
    const auto [attribute, fallback] = call.bind({{"attribute"}, {"default", None()}});
    return Selector(call.arena, attribute, false, fallback).all(call.self).as(kGenerator);
  }
  // Each 'map' among the arguments recurses once.
  call.arena.charge_nested(call.positional.size());
  const Builtin* filter = find_filter(call.positional[0].to_text().view());
  if (filter == nullptr) throw Error("map names an unknown filter");
  List mapped;
  for (const Value& item : iterate(call.arena, call.self)) {
    mapped.push_back(call.arena, run_named(*filter, item, call, 0));
  }
  return mapped.as(kGenerator);
}

// The arguments are the attribute (if kByAttribute), then a test's name and that test's arguments.
template <bool kWanted, bool kByAttribute>
Value select(const Call& call) {
  List kept = List().as(kGenerator);
  if (!call.self.truthy()) return kept;
  if (kByAttribute && call.positional.empty()) throw Error("missing argument 'attribute'");
  const Selector subject(call.arena, kByAttribute ? call.positional[0] : None());
  const auto rest = call.positional.subspan(kByAttribute ? 1 : 0);
  const Builtin* test = rest.empty() ? nullptr : find_test(rest[0].to_text().view());
  if (!rest.empty() && test == nullptr) throw Error("a filter names an unknown test");
  for (const Value& item : iterate(call.arena, call.self)) {
    Value verdict = subject(item);
    if (test != nullptr) verdict = run_named(*test, verdict, call, kByAttribute ? 1 : 0);
    if (verdict.truthy() == kWanted) kept.push_back(call.arena, item);
  }
  return kept;
}

Value with_default(const Call& call) {
  const auto [fallback, if_false] = call.bind({{"default_value", Text()}, {"boolean", false}});
  return call.self.is<Undefined>() || (if_false.truthy() && !call.self.truthy()) ? fallback : call.self;
}

Value count(const Call& call) { return length(call.arena, call.self); }

Value escape(const Call& call) { return escape_html(call.arena, text_of(call)); }

constexpr Builtin kFilters[] = {
    {"abs", absolute},
    {"capitalize", with_case<Case::kCapitalized>},
    {"count", count},
    {"d", with_default},
    {"default", with_default},
    {"dictsort", dictsort},
    {"e", escape},
    {"escape", escape},
    {"first", end_item<Side::kLeft>},
    {"float", to_float},
    {"format", format},
    {"indent", indent},
    {"int", to_int},
    {"items", items},
    {"join", join_items},
    {"last", end_item<Side::kRight>},
    {"length", count},
    {"list", [](const Call& call) -> Value { return iterate(call.arena, call.self); }},
    {"lower", with_case<Case::kLower>},
    {"map", map},
    {"max", extreme<Operator::kGreater>},
    {"min", extreme<Operator::kLess>},
    {"reject", select<false, false>},
    {"rejectattr", select<false, true>},
    {"replace", replace_text},
    {"reverse", reverse},
    {"round", round_number},
    {"safe", [](const Call& call) -> Value { return text_of(call).with_markup(true); }},
    {"select", select<true, false>},
    {"selectattr", select<true, true>},
    {"sort", sort},
    {"string", [](const Call& call) -> Value { return text_of(call); }},
    {"sum", sum},
    {"title", with_case<Case::kJinjaTitle>},
    {"tojson", tojson},
    {"trim", trim},
    {"unique", unique},
    {"upper", with_case<Case::kUpper>},
};

}  // namespace

const Builtin* find_filter(std::string_view name) { return find_builtin(kFilters, name); }

}  // namespace brasa::jinja
