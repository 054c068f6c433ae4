#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "chat/constraints/lexicon.h"
#include "grammar/schema.h"

namespace brasa {

// How a value in a call is checked. "Each key once, in any order" would take a grammar a rule for every subset of the
// keys, so CallMatcher follows objects, and the arrays that may hold them, itself. Grammars get what is left.
struct ValuePlan {
  struct Member {
    std::string key;                   // as it is written
    const ValuePlan* value = nullptr;  // null if the key may not be used
    bool is_required = false;
  };

  bool is_object = false;
  std::vector<Member> members;
  const ValuePlan* others = nullptr;  // for keys that are not listed

  bool is_array = false;
  std::vector<const ValuePlan*> items;  // the last one repeats
  Count count;

  std::optional<Grammar> grammar;
  // It stands bare between XML tags. Its grammar takes in the closing tag; without one, any text will do.
  bool is_bare = false;
  // The client has shaped its grammar enough that a step might take long.
  bool may_be_slow = false;
};

// A tool's arguments. It never changes once built, so threads may share it.
class ArgumentPlan {
 public:
  // Throws an Error if it cannot compile the grammar.
  using Compile = std::function<Grammar(const Ebnf&)>;

  // `bare_value_end` is what ends a value in XML, and empty for a call in JSON.
  ArgumentPlan(const Json& parameters, std::string_view bare_value_end, const Lexicon& lexicon, const Compile& compile);

  const ValuePlan& arguments() const { return values_.front(); }
  // What the plan does not enforce.
  const std::vector<std::string>& relaxed() const { return relaxed_; }

 private:
  class Builder;

  std::deque<ValuePlan> values_;
  std::vector<std::string> relaxed_;
};

// A name as it stands in a call, without the quotes.
std::string spell_name(const std::string& name, bool is_xml);

}  // namespace brasa
