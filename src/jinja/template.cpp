#include "jinja/template.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "base/json.h"
#include "jinja/builtins.h"
#include "jinja/interpreter.h"

namespace brasa::jinja {
namespace {

// Turns JSON into values whose strings are views of the JSON's own.
struct Importer {
  Arena& arena;
  bool untrusted;
  std::span<const std::string_view> trusted_roles;

  Text text(std::string_view bytes, bool from_client) const {
    arena.check_string_size(bytes.size());
    return Text(bytes, from_client);
  }

  Value value(const Json& json, std::string_view key, int depth) const {
    arena.charge_nested(depth);
    if (const auto* string = json.get_ptr<const Json::string_t*>()) {
      const bool known_role = key == "role" && std::ranges::find(trusted_roles, *string) != trusted_roles.end();
      return text(*string, untrusted && !known_role);
    }
    if (const auto* object = json.get_ptr<const Json::object_t*>()) {
      auto* dict = arena.make<Dict>();
      for (const auto& [name, member] : *object)
        dict->set(arena, text(name, untrusted), value(member, name, depth + 1));
      return dict;
    }
    if (const auto* array = json.get_ptr<const Json::array_t*>()) {
      List list;
      for (const Json& item : *array) list.push_back(arena, value(item, "", depth + 1));
      return list;
    }
    if (json.is_boolean()) return json.get<bool>();
    if (json.is_number_unsigned() && json.get<uint64_t>() > std::numeric_limits<int64_t>::max()) {
      return HugeInteger{.value = json.get<uint64_t>()};
    }
    if (json.is_number_integer()) return json.get<int64_t>();
    if (json.is_number_float()) return json.get<double>();
    return None();
  }

  // Imports only the members that the template names.
  void bind(const Json& variables, const Module& module, std::span<Value> globals) const {
    if (variables.is_null()) return;
    if (!variables.is_object()) throw Error("a template's variables must be a JSON object");
    for (const auto& [name, member] : variables.get_ref<const Json::object_t&>()) {
      const auto symbol = module.symbols.find(name);
      if (symbol != module.symbols.end()) globals[symbol->second] = value(member, "", 0);
    }
  }
};

}  // namespace

Template::Template(std::string_view source) : module_(std::make_shared<const Module>(source)) {}

MarkedText Template::render(const Variables& variables, const Limits& limits) const {
  std::vector<Value> globals(module_->symbols.size());
  for (const auto& [name, symbol] : module_->symbols) {
    const Builtin* function = find_function(name);
    globals[symbol] = function != nullptr ? Value(Function{.builtin = function}) : Undefined{name};
  }
  Arena arena(limits);
  Importer{.arena = arena, .untrusted = true, .trusted_roles = variables.trusted_roles}.bind(variables.untrusted,
                                                                                             *module_, globals);
  Importer{.arena = arena, .untrusted = false}.bind(variables.trusted, *module_, globals);
  return interpret(arena, *module_, globals).to_marked();
}

}  // namespace brasa::jinja
