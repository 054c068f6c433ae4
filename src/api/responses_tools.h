#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "api/field.h"
#include "base/json.h"

namespace brasa {

// The Responses API has tools of several kinds, some of them in namespaces, while a model knows only a flat list of
// functions. This maps the one to the other, and a call back.
class ResponsesTools {
 public:
  enum class Kind {
    kFunction,
    kCustom,  // takes free text, which the model writes as the argument kCustomInput
    kSearch,  // the client's search among its deferred tools
  };
  struct Tool {
    bool operator==(const Tool&) const = default;

    Kind kind = Kind::kFunction;
    std::string name;
    std::string name_space;  // empty outside any
  };
  struct Function {
    std::string name;
    Json definition;  // as in Conversation::tools; null if an earlier one has the name
    bool is_deferred = false;
  };

  static constexpr std::string_view kCustomInput = "input";
  static constexpr std::string_view kSearchName = "tool_search";

  // The model's name for the tool that a call or a tool choice names. It does not depend on the list of tools, which a
  // request for a summary leaves out.
  static std::string function_name(const Field& reference);

  // Reads a list of tools. Those that only OpenAI's servers can run are left out.
  std::vector<Function> add(const Field& tools);

  // An unknown name is taken for a function's, so that the client can tell the model of its mistake.
  Tool find(const std::string& function_name) const;

 private:
  Function add_one(const Field& field, const Tool& tool, const std::string& preface);

  std::map<std::string, Tool> tools_;  // by the model's name
};

}  // namespace brasa
