#pragma once

#include <deque>
#include <string>
#include <vector>

#include "base/json.h"
#include "grammar/numbers.h"

namespace brasa {

struct Schema;

struct StringSchema {
  bool is_plain() const { return pattern.empty() && length.least == 0 && !length.most; }

  std::string pattern;  // one that can be enforced; if there is one, it implies the length
  Count length;
};

struct ArraySchema {
  const Schema* item(size_t index) const { return index < prefix.size() ? prefix[index] : rest; }

  std::vector<const Schema*> prefix;
  const Schema* rest = nullptr;
  Count count;  // within which no item is unsatisfiable
};

struct ObjectSchema {
  struct Property {
    std::string name;
    const Schema* schema = nullptr;  // if it is unsatisfiable, the name may not be used
    bool is_required = false;
  };

  const Property* find(std::string_view name) const;

  std::vector<Property> properties;
  const Schema* others = nullptr;  // null if no other name is to be written
};

// A JSON Schema without references and combinators: a union of alternatives, sorted by type. It describes the values
// to generate, which may be fewer than the schema accepts: an object that lists properties gets no others unless the
// schema invites them.
struct Schema {
  bool is_unsatisfiable() const;

  bool is_any = false;
  std::vector<Json> constants;  // null, true and false are among them
  std::vector<NumberRange> numbers;
  std::vector<StringSchema> strings;
  std::vector<ArraySchema> arrays;
  std::vector<ObjectSchema> objects;
};

inline const Schema kAnySchema = {.is_any = true};

// A schema with all that it refers to, which may be itself.
struct SchemaGraph {
  const Schema* root = nullptr;
  std::deque<Schema> nodes;
  // What was left out because it is malformed, too large or beyond a grammar, as in "'uniqueItems' at files".
  std::vector<std::string> unenforced;
};

// Takes any JSON value, in bounded time.
SchemaGraph read_schema(const Json& schema);

// Whether a value generated for one of the two may be valid for the other. In doubt, it may.
bool may_overlap(const Schema& a, const Schema& b);

}  // namespace brasa
