#include "grammar/schema.h"

#include <algorithm>

namespace brasa {
namespace {

bool any_pair(const auto& as, const auto& bs, auto predicate) {
  return std::ranges::any_of(
      as, [&](const auto& a) { return std::ranges::any_of(bs, [&](const auto& b) { return predicate(a, b); }); });
}

bool may_hold_any(const Schema& schema, const std::vector<Json>& values) {
  return std::ranges::any_of(values, [&](const Json& value) {
    const auto contains = [&](const NumberRange& range) { return range.contains(value.get<double>()); };
    return std::ranges::count(schema.constants, value) > 0 || (value.is_string() && !schema.strings.empty()) ||
           (value.is_array() && !schema.arrays.empty()) || (value.is_object() && !schema.objects.empty()) ||
           (value.is_number() && std::ranges::any_of(schema.numbers, contains));
  });
}

bool may_overlap_outside_objects(const Schema& a, const Schema& b) {
  const auto intersect = [](const NumberRange& x, const NumberRange& y) {
    return x.low.value <= y.high.value && y.low.value <= x.high.value;
  };
  // What looks unsatisfiable may be a schema that is still being read.
  return a.is_any || b.is_any || a.is_unsatisfiable() || b.is_unsatisfiable() || may_hold_any(a, b.constants) ||
         may_hold_any(b, a.constants) || any_pair(a.numbers, b.numbers, intersect) ||
         (!a.strings.empty() && !b.strings.empty()) || (!a.arrays.empty() && !b.arrays.empty());
}

// Whether every object generated for the first lacks what the second requires, or differs in a discriminator.
bool fails(const ObjectSchema& generated, const ObjectSchema& other) {
  return std::ranges::any_of(other.properties, [&](const ObjectSchema::Property& wanted) {
    const ObjectSchema::Property* given = generated.find(wanted.name);
    if (given == nullptr) return wanted.is_required && generated.others == nullptr;
    return (given->is_required || wanted.is_required) && given->schema->objects.empty() &&
           !may_overlap_outside_objects(*given->schema, *wanted.schema);
  });
}

}  // namespace

const ObjectSchema::Property* ObjectSchema::find(std::string_view name) const {
  const auto found = std::ranges::find(properties, name, &Property::name);
  return found == properties.end() ? nullptr : &*found;
}

bool Schema::is_unsatisfiable() const {
  return !is_any && constants.empty() && numbers.empty() && strings.empty() && arrays.empty() && objects.empty();
}

bool may_overlap(const Schema& a, const Schema& b) {
  const auto may_agree = [](const ObjectSchema& x, const ObjectSchema& y) { return !fails(x, y) || !fails(y, x); };
  return may_overlap_outside_objects(a, b) || any_pair(a.objects, b.objects, may_agree);
}

}  // namespace brasa
