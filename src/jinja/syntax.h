#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "jinja/lexer.h"
#include "jinja/operators.h"
#include "jinja/value.h"

namespace brasa::jinja {

using Block = std::vector<const Statement*>;

struct Expression {
  // Each with its operands.
  enum class Kind {
    kConstant,
    kName,
    kList,         // the items
    kTuple,        // the items
    kDict,         // key, value, key, value...
    kAttribute,    // object
    kItem,         // object, key
    kSlice,        // object, start, stop, step
    kCall,         // callee, arguments...
    kFilter,       // subject, arguments...; a test is one too
    kNot,          // operand
    kNegate,       // operand
    kBinary,       // left, right
    kComparison,   // two or more, as in a < b < c
    kAnd,          // left, right
    kOr,           // left, right
    kConditional,  // condition, value, alternative
    kCapture,      // none: the value is the output of `body`
  };

  Kind kind = Kind::kConstant;
  int line = 0;
  int height = 0;  // of the tree below
  std::vector<const Expression*> operands;
  Value constant;
  std::string_view name;                   // of a variable, attribute or filter
  uint32_t symbol = 0;                     // a variable's number in Module::symbols
  std::vector<Operator> operators;         // between the operands
  std::vector<std::string_view> keywords;  // the names of the last arguments
  const Builtin* filter = nullptr;         // null if unknown: that is an error only in a branch that runs
  Block body;
};

// A target is a name, a tuple of targets, or an attribute of a namespace.
struct Statement {
  enum class Kind {
    kOutput,  // value
    kIf,      // clauses of condition and body; the last may have no condition
    kFor,     // target in value, if condition: body, else otherwise
    kSet,     // target = value
    kMacro,   // target, parameters, body
    kWith,    // parameters, body
    kBreak,
    kContinue,
  };
  struct Clause {
    const Expression* condition = nullptr;
    Block body;
  };
  struct Assignment {
    const Expression* target = nullptr;
    const Expression* value = nullptr;  // a macro's default, or null
  };

  Kind kind = Kind::kOutput;
  const Expression* target = nullptr;
  const Expression* value = nullptr;
  const Expression* condition = nullptr;
  std::vector<Clause> clauses;
  std::vector<Assignment> parameters;
  Block body;
  Block otherwise;
};

// A parsed template. Nothing changes it after parsing.
struct Module {
  static constexpr uint32_t kLoopSymbol = 0;

  explicit Module(std::string_view source);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  Block body;
  std::unordered_map<std::string_view, uint32_t> symbols{{"loop", kLoopSymbol}};

  // What the tree points into.
  std::vector<Lexeme> lexemes;
  std::deque<Expression> expressions;
  std::deque<Statement> statements;
};

}  // namespace brasa::jinja
