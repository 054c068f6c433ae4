#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/printable.h"
#include "grammar/keywords.h"
#include "grammar/schema.h"

namespace brasa {
namespace {

constexpr int kDeepest = 64;  // subschemas within subschemas, through references too
constexpr size_t kMostAlternatives = 256;
constexpr size_t kMostProperties = 1024;
constexpr size_t kMostNotes = 8;
constexpr int64_t kMostWork = 1 << 20;  // roughly, the JSON values and bytes that are looked at
constexpr int64_t kWorkOfSubschema = 100;

// Schemas that a value must satisfy at once.
using Parts = std::vector<const Json*>;

// One way through the `anyOf` and `oneOf` of some parts.
struct Branch {
  Parts parts;   // objects, whose combinators and references are accounted for
  Parts chosen;  // its option of each `oneOf`
};

// The work that a value stands for, or more than any limit if it nests too deeply to copy or compare.
int64_t weight(const Json& value, int depth = 0) {
  if (value.is_string()) return 1 + std::ssize(value.get_ref<const std::string&>());
  if (depth > kDeepest) return kMostWork;
  int64_t total = 1;
  if (value.is_structured()) {
    for (const Json& element : value) total += weight(element, depth + 1);
  }
  return total;
}

std::string percent_decoded(std::string_view text) {
  std::string result;
  for (Scanner scanner(text); !scanner.rest().empty();) {
    result += scanner.take_while([](char c) { return c != '%'; });
    if (scanner.skip("%")) result += static_cast<char>(scanner.take_hexadecimal(2));
  }
  return result;
}

template <class T>
void append(std::vector<T>& to, const std::vector<T>& from) {
  to.insert(to.end(), from.begin(), from.end());
}

class SchemaReader {
 public:
  explicit SchemaReader(const Json& document) : document_(document) {}

  SchemaGraph read() {
    graph_.root = read({&document_}, {}, 0);
    if (graph_.root->is_unsatisfiable()) {
      note("a schema that no value satisfies", {});
      graph_.root = &kAnySchema;
    }
    return std::move(graph_);
  }

 private:
  void note(std::string_view what, std::string_view path) {
    std::string text = path.empty() ? std::string(what) : std::format("{} at {}", what, printable(path.substr(1)));
    if (graph_.unenforced.size() < kMostNotes && std::ranges::count(graph_.unenforced, text) == 0) {
      graph_.unenforced.push_back(std::move(text));
    }
  }

  void spend(int64_t work) {
    work_ += work;
    if (work_ > kMostWork) throw Error("a schema this large");
  }

  // The result is never null. Whatever cannot be read at all allows any value.
  const Schema* read(const Parts& parts, const std::string& path, int depth) {
    if (parts.empty()) return &kAnySchema;
    if (const auto known = known_.find(parts); known != known_.end()) return known->second;
    Schema& schema = graph_.nodes.emplace_back();
    known_.emplace(parts, &schema);
    unfinished_.insert(&schema);
    try {
      std::vector<Branch> branches(1);
      for (const Json* part : parts) branches = expand(*part, std::move(branches), path, depth);
      schema = read_branches(branches, path, depth);
    } catch (const Error& error) {
      note(error.what(), path);
      schema = kAnySchema;
    }
    unfinished_.erase(&schema);
    return &schema;
  }

  bool is_unsatisfiable(const Schema* schema) const {
    return !unfinished_.contains(schema) && schema->is_unsatisfiable();
  }

  const Json* resolve(const Json& reference) {
    if (!reference.is_string() || !reference.get_ref<const std::string&>().starts_with('#')) return nullptr;
    const auto [entry, is_new] = references_.try_emplace(reference.get<std::string>());
    if (!is_new) return entry->second;
    try {
      const Json::json_pointer pointer(percent_decoded(std::string_view(entry->first).substr(1)));
      entry->second = &document_.at(pointer);
      spend(std::ssize(document_.at(pointer.parent_pointer())) / 16);  // keys are searched one by one
    } catch (const Json::exception&) {
      entry->second = nullptr;
    }
    return entry->second;
  }

  // The branches that satisfy one of the given ones and the schema too.
  std::vector<Branch> expand(const Json& schema, std::vector<Branch> branches, const std::string& path, int depth) {
    if (depth > kDeepest) throw Error("nesting more than {} deep", kDeepest);
    if (schema == false) return {};
    if (!schema.is_object()) {
      if (schema != true) note("a subschema that is not an object", path);
      return branches;
    }
    for (Branch& branch : branches) {
      spend(kWorkOfSubschema + std::ssize(branch.parts));
      branch.parts.push_back(&schema);
    }
    spend(std::ssize(schema));
    const Keywords keywords({&schema}, [&](std::string_view what) { note(what, path); });
    if (const auto reference = schema.find("$ref"); reference != schema.end()) {
      if (const Json* target = resolve(*reference)) {
        branches = expand(*target, std::move(branches), path, depth + 1);
      } else {
        note("a '$ref' to nothing in the schema", path);
      }
    }
    for (const Json* all : keywords.values("allOf", &Json::is_array)) {
      for (const Json& part : *all) branches = expand(part, std::move(branches), path, depth + 1);
    }
    for (const std::string_view keyword : {"anyOf", "oneOf"}) {
      for (const Json* options : keywords.values(keyword, &Json::is_array)) {
        std::vector<Branch> crossed;
        for (const Json& option : *options) {
          spend(1 + std::ssize(branches));
          for (Branch& branch : expand(option, branches, path, depth + 1)) {
            if (keyword == "oneOf") branch.chosen.push_back(&option);
            crossed.push_back(std::move(branch));
          }
          if (crossed.size() > kMostAlternatives) throw Error("more than {} alternatives", kMostAlternatives);
        }
        branches = std::move(crossed);
      }
    }
    return branches;
  }

  Schema read_branches(const std::vector<Branch>& branches, const std::string& path, int depth) {
    Schema all;
    std::vector<std::pair<const Parts*, Schema>> earlier;
    for (const Branch& branch : branches) {
      Schema one = read_branch({branch.parts, [&](std::string_view what) { note(what, path); }}, path, depth);
      if (one.is_unsatisfiable()) continue;
      for (const auto& [chosen, other] : earlier) {
        if (*chosen == branch.chosen) continue;
        spend(1 + (size_of(one) * size_of(other) / 16));
        if (may_overlap(one, other)) note("'oneOf' with options that overlap", path);
      }
      all.is_any = all.is_any || one.is_any;
      append(all.constants, one.constants);
      append(all.numbers, one.numbers);
      append(all.strings, one.strings);
      append(all.arrays, one.arrays);
      append(all.objects, one.objects);
      earlier.emplace_back(&branch.chosen, std::move(one));
    }
    return all.is_any ? kAnySchema : all;
  }

  static int64_t size_of(const Schema& branch) {
    return std::ssize(branch.constants) + (branch.objects.empty() ? 0 : std::ssize(branch.objects.front().properties));
  }

  Schema read_branch(const Keywords& keywords, const std::string& path, int depth) {
    for (const Json* part : keywords.parts()) {
      spend(std::ssize(*part));
      for (const std::string_view keyword : {"const", "enum", "pattern", "required"}) {
        if (const auto value = part->find(keyword); value != part->end())
          spend(weight(*value) * std::ssize(keywords.parts()));
      }
    }
    keywords.report_each({"not", "if", "$dynamicRef", "$recursiveRef"});
    if (std::optional<std::vector<Json>> constants = keywords.constants()) return {.constants = std::move(*constants)};
    if (keywords.wants_any()) return kAnySchema;

    Schema schema;
    const auto add = [](auto& alternatives, auto alternative) {
      if (alternative) alternatives.push_back(std::move(*alternative));
    };
    if (keywords.wants("null")) schema.constants.emplace_back(nullptr);
    if (keywords.wants("boolean")) schema.constants.insert(schema.constants.end(), {Json(true), Json(false)});
    if (keywords.wants("integer") || keywords.wants("number")) add(schema.numbers, keywords.numbers());
    if (keywords.wants("string")) add(schema.strings, keywords.strings());
    if (keywords.wants("array")) add(schema.arrays, read_array(keywords, path + "[]", depth + 1));
    if (keywords.wants("object")) add(schema.objects, read_object(keywords, path, depth + 1));
    return schema;
  }

  std::optional<ArraySchema> read_array(const Keywords& keywords, const std::string& path, int depth) {
    keywords.report_each({"contains", "unevaluatedItems"});
    for (const Json* unique : keywords.values("uniqueItems", &Json::is_boolean)) {
      if (*unique == true) keywords.report("'uniqueItems'");
    }
    // Before draft 2020-12, a tuple was in `items` and the rest in `additionalItems`.
    const auto tuple_of = [](const Json& part) -> const Json* {
      for (const std::string_view keyword : {"prefixItems", "items"}) {
        if (const auto tuple = part.find(keyword); tuple != part.end() && tuple->is_array()) return &*tuple;
      }
      return nullptr;
    };
    const auto read_item = [&](size_t index) {
      spend(std::ssize(keywords.parts()));
      Parts parts;
      for (const Json* part : keywords.parts()) {
        auto rest = part->find("items");
        if (rest != part->end() && rest->is_array()) rest = part->find("additionalItems");
        if (const Json* tuple = tuple_of(*part); tuple != nullptr && index < tuple->size()) {
          parts.push_back(&(*tuple)[index]);
        } else if (rest != part->end()) {
          parts.push_back(&*rest);
        }
      }
      return read(parts, path, depth);
    };

    ArraySchema array{.rest = read_item(SIZE_MAX), .count = keywords.count("minItems", "maxItems")};
    for (const Json* part : keywords.parts()) {
      const Json* tuple = tuple_of(*part);
      if (tuple != nullptr && tuple->size() > kMostProperties)
        throw Error("more than {} 'prefixItems'", kMostProperties);
      while (tuple != nullptr && array.prefix.size() < tuple->size())
        array.prefix.push_back(read_item(array.prefix.size()));
    }
    for (int index = static_cast<int>(array.prefix.size()); index >= 0; --index) {
      if (is_unsatisfiable(array.item(index))) array.count.most = std::min(array.count.most.value_or(index), index);
    }
    return array.count.contains(array.count.least) ? std::optional(std::move(array)) : std::nullopt;
  }

  // Without a name, for those that no part lists.
  static Parts parts_of_property(const Keywords& keywords, const std::string* name) {
    Parts parts;
    for (const Json* part : keywords.parts()) {
      const auto listed = part->find("properties");
      const auto others = part->find("additionalProperties");
      if (name != nullptr && listed != part->end() && listed->contains(*name)) {
        parts.push_back(&(*listed)[*name]);
      } else if (others != part->end() && !others->is_null() && !part->contains("patternProperties")) {
        parts.push_back(&*others);
      }
    }
    return parts;
  }

  std::optional<ObjectSchema> read_object(const Keywords& keywords, const std::string& path, int depth) {
    keywords.report_each({"patternProperties", "dependencies", "dependentRequired", "dependentSchemas"});
    for (const Json* names : keywords.values("propertyNames", &Json::is_object)) {
      if (names->size() > names->count("type")) keywords.report("'propertyNames'");
    }

    ObjectSchema object;
    const auto property = [&](const std::string& name) -> ObjectSchema::Property& {
      spend(1 + (std::ssize(object.properties) * std::ssize(keywords.parts()) / 16));
      const auto found = std::ranges::find(object.properties, name, &ObjectSchema::Property::name);
      if (found != object.properties.end()) return *found;
      if (object.properties.size() == kMostProperties) throw Error("more than {} properties", kMostProperties);
      spend(std::ssize(name));
      return object.properties.emplace_back(ObjectSchema::Property{.name = name});
    };
    for (const Json* listed : keywords.values("properties", &Json::is_object)) {
      for (const auto& item : listed->items()) property(item.key());
    }
    for (const Json* part : keywords.parts()) {
      const auto required = part->find("required");
      if (required == part->end() || !required->is_array()) continue;  // draft 3 has a boolean
      for (const Json& name : *required) {
        if (name.is_string()) property(name.get_ref<const std::string&>()).is_required = true;
      }
    }
    for (auto& [name, schema, is_required] : object.properties) {
      schema = read(parts_of_property(keywords, &name), path + "." + printable(name, 64), depth);
      if (is_required && is_unsatisfiable(schema)) return std::nullopt;
    }

    const Parts others = parts_of_property(keywords, nullptr);
    if (!others.empty() || !keywords.has("properties") || keywords.has("patternProperties")) {
      object.others = read(others, path + ".*", depth);
      if (is_unsatisfiable(object.others)) object.others = nullptr;
    }
    if (object.others != nullptr) keywords.report_each({"unevaluatedProperties"});
    const Count count = keywords.count("minProperties", "maxProperties");
    if (std::ranges::count_if(object.properties, &ObjectSchema::Property::is_required) < count.least) {
      keywords.report("'minProperties'");
    }
    if (count.most && (object.others != nullptr || object.properties.size() > *count.most))
      keywords.report("'maxProperties'");
    return object;
  }

  const Json& document_;
  SchemaGraph graph_;
  std::map<Parts, const Schema*> known_;
  std::map<std::string, const Json*> references_;
  std::set<const Schema*> unfinished_;  // reached again only by recursion
  int64_t work_ = 0;
};

}  // namespace

SchemaGraph read_schema(const Json& schema) { return SchemaReader(schema).read(); }

}  // namespace brasa
