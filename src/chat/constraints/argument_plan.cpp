#include "chat/constraints/argument_plan.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/printable.h"
#include "grammar/schema_grammar.h"

namespace brasa {
namespace {

constexpr size_t kFewAlternatives = 64;

// One object that is any of these. Where they disagree on a property, it may have any value.
ObjectSchema merged(const std::vector<ObjectSchema>& objects) {
  ObjectSchema all;
  std::map<std::string_view, size_t> places;
  std::map<std::string_view, size_t> times_required;
  for (const ObjectSchema& object : objects) {
    if (object.others != nullptr) all.others = &kAnySchema;
    for (const ObjectSchema::Property& property : object.properties) {
      const auto [place, is_new] = places.try_emplace(property.name, all.properties.size());
      ObjectSchema::Property& known = is_new ? all.properties.emplace_back(property) : all.properties[place->second];
      if (known.schema != property.schema) known.schema = &kAnySchema;
      known.is_required = property.is_required && ++times_required[property.name] == objects.size();
    }
  }
  return all;
}

bool is_simple(const Schema& schema) {
  return schema.strings.empty() && schema.arrays.empty() && schema.objects.empty() &&
         schema.constants.size() + schema.numbers.size() <= kFewAlternatives;
}

}  // namespace

class ArgumentPlan::Builder {
 public:
  Builder(ArgumentPlan& plan, std::string_view bare_value_end, const Lexicon& lexicon, const Compile& compile)
      : plan_(plan), bare_value_end_(bare_value_end), lexicon_(lexicon), compile_(compile) {}

  void build(const Schema& root) {
    ObjectSchema arguments{.others = &kAnySchema};
    if (root.objects.size() == 1) {
      arguments = root.objects.front();
    } else if (!root.objects.empty()) {
      plan_.relaxed_.emplace_back("the choice among several sets of arguments");
      arguments = merged(root.objects);
    } else if (!root.is_any) {
      plan_.relaxed_.emplace_back("a schema that does not describe an object");
    }
    plan_object(plan_.values_.emplace_back(), arguments, {}, !bare_value_end_.empty());
  }

 private:
  void plan_object(ValuePlan& value, const ObjectSchema& object, std::string_view argument, bool is_xml) {
    value.is_object = true;
    for (const auto& [name, schema, is_required] : object.properties) {
      const ValuePlan* member = plan_value(schema, argument.empty() ? name : argument, is_xml);
      value.members.push_back({.key = spell_name(name, is_xml), .value = member, .is_required = is_required && member});
    }
    if (object.others != nullptr) value.others = plan_value(object.others, argument.empty() ? "*" : argument, is_xml);
  }

  // `argument` names the one that the value is part of.
  const ValuePlan* plan_value(const Schema* schema, std::string_view argument, bool is_xml) {
    if (schema->is_unsatisfiable()) return nullptr;
    const auto [entry, is_new] = planned_.try_emplace({schema, is_xml});
    if (!is_new) return entry->second;
    ValuePlan& value = plan_.values_.emplace_back();
    entry->second = &value;

    Schema rest = *schema;
    // The first byte must tell an object or an array from every other alternative.
    if (std::ranges::none_of(rest.constants, &Json::is_structured) && (!is_xml || rest.strings.empty())) {
      if (rest.objects.size() == 1) plan_object(value, std::exchange(rest.objects, {}).front(), argument, false);
      if (rest.arrays.size() == 1) plan_array(value, std::exchange(rest.arrays, {}).front(), argument);
    }
    value.is_bare = is_xml && !value.is_object && !value.is_array;
    try {
      plan_grammar(value, rest);
    } catch (const Error& error) {
      plan_.relaxed_.push_back(std::format("the value of {} ({})", printable(argument), error.what()));
      plan_grammar(value, kAnySchema);
    }
    return &value;
  }

  void plan_array(ValuePlan& value, const ArraySchema& array, std::string_view argument) {
    value.is_array = true;
    value.count = array.count;
    for (size_t index = 0; index <= array.prefix.size(); ++index) {
      const ValuePlan* item = plan_value(array.item(index), argument, false);
      value.items.push_back(item != nullptr ? item : plan_value(&kAnySchema, argument, false));  // past the count
    }
  }

  void plan_grammar(ValuePlan& value, const Schema& schema) {
    if (schema.is_unsatisfiable()) return;
    const bool takes_any_string = schema.is_any || std::ranges::any_of(schema.strings, &StringSchema::is_plain);
    if (value.is_bare && takes_any_string) return;
    const bool is_only_strings =
        schema.constants.empty() && schema.numbers.empty() && schema.arrays.empty() && schema.objects.empty();
    if (takes_any_string && is_only_strings) {
      value.grammar = schema.is_any ? lexicon_.any_value : lexicon_.any_string;
      return;
    }
    value.grammar = compile_(value.is_bare ? xml_value_grammar(schema, bare_value_end_) : json_grammar(schema));
    value.may_be_slow = !is_simple(schema);
  }

  ArgumentPlan& plan_;
  std::string_view bare_value_end_;
  const Lexicon& lexicon_;
  const Compile& compile_;
  std::map<std::pair<const Schema*, bool>, const ValuePlan*> planned_;
};

ArgumentPlan::ArgumentPlan(const Json& parameters, std::string_view bare_value_end, const Lexicon& lexicon,
                           const Compile& compile) {
  const SchemaGraph graph = read_schema(parameters);
  relaxed_ = graph.unenforced;
  Builder(*this, bare_value_end, lexicon, compile).build(*graph.root);
}

std::string spell_name(const std::string& name, bool is_xml) {
  if (is_xml) return name;
  const std::string quoted = Json(name).dump(-1, ' ', false, Json::error_handler_t::replace);
  return quoted.substr(1, quoted.size() - 2);
}

}  // namespace brasa
