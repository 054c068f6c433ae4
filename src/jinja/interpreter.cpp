#include "jinja/interpreter.h"

#include <limits>
#include <vector>

#include "jinja/builtins.h"
#include "jinja/print.h"
#include "jinja/template.h"

namespace brasa::jinja {
namespace {

using enum Expression::Kind;

// How a block ended.
enum class Flow { kNext, kBreak, kContinue };

// Walks the tree. An error ends the whole rendering, so nothing here unwinds its state.
class Interpreter {
 public:
  Interpreter(Arena& arena, std::span<const Value> globals) : arena_(arena), globals_(globals) {}

  Text run(const Block& body) {
    try {
      scopes_.emplace_back();
      return capture(body);
    } catch (const RaisedError&) {
      throw;
    } catch (const Error& error) {
      fail_at(line_, error.what());
    }
  }

 private:
  // Scopes. Loop bodies, macros, `with` and captured blocks have their own; `if` has none. Only the newest scope is
  // ever assigned to, so the variables of all of them share one stack.

  struct Variable {
    uint32_t symbol;
    Value value;
  };
  struct Scope {
    size_t first_variable = 0;
    uint32_t parent = 0;  // the scope around it in the source, which for a macro is not the caller's
    uint32_t serial = 0;
  };

  ScopeId current_scope() const {
    return {.index = static_cast<uint32_t>(scopes_.size() - 1), .serial = scopes_.back().serial};
  }

  void enter_scope(ScopeId parent) {
    if (parent.index >= scopes_.size() || scopes_[parent.index].serial != parent.serial) {
      throw Error("a macro or loop is used outside the block that made it");
    }
    scopes_.push_back({.first_variable = variables_.size(), .parent = parent.index, .serial = ++last_serial_});
  }

  void leave_scope() {
    variables_.resize(scopes_.back().first_variable);
    scopes_.pop_back();
  }

  Value* find_in_scope(size_t scope, uint32_t symbol) {
    const size_t begin = scopes_[scope].first_variable;
    const size_t end = scope + 1 < scopes_.size() ? scopes_[scope + 1].first_variable : variables_.size();
    arena_.charge((end - begin) / 16);
    for (size_t i = begin; i < end; ++i) {
      if (variables_[i].symbol == symbol) return &variables_[i].value;
    }
    return nullptr;
  }

  Value look_up(uint32_t symbol) {
    for (size_t scope = scopes_.size() - 1;; scope = scopes_[scope].parent) {
      if (const Value* value = find_in_scope(scope, symbol)) return *value;
      if (scope == 0) return globals_[symbol];
    }
  }

  void define(uint32_t symbol, const Value& value) {
    if (Value* variable = find_in_scope(scopes_.size() - 1, symbol)) {
      *variable = value;
    } else {
      variables_.push_back({.symbol = symbol, .value = value});
    }
  }

  void assign(const Expression& target, const Value& value) {
    if (target.kind == kName) return define(target.symbol, value);
    if (target.kind == kAttribute) {
      const Value object = evaluate(*target.operands[0]);
      if (!object.is<Namespace>()) object.fail_expected("a namespace to assign to");
      return object.get<Namespace>()->attributes->set(arena_, Text(target.name), value);
    }
    const List items = iterate(arena_, value);
    if (items.size() != target.operands.size()) {
      throw Error("cannot unpack {} values into {} names", items.size(), target.operands.size());
    }
    arena_.charge(items.size());
    for (size_t i = 0; i < items.size(); ++i) assign(*target.operands[i], items[i]);
  }

  // The caller decrements depth_ when it is done.
  void descend() {
    arena_.charge(1);
    if (++depth_ > kMaxEvaluationDepth) throw Error("macros recurse more than {} levels deep", kMaxEvaluationDepth);
  }

  // Statements

  Text capture(const Block& block) {
    TextBuilder out(arena_);
    execute(block, out);
    return out.finish();
  }

  Flow execute(const Block& block, TextBuilder& out) {
    descend();
    Flow flow = Flow::kNext;
    for (size_t i = 0; i < block.size() && flow == Flow::kNext; ++i) flow = execute(*block[i], out);
    --depth_;
    return flow;
  }

  Flow execute(const Statement& statement, TextBuilder& out) {
    arena_.charge(1);
    switch (statement.kind) {
      case Statement::Kind::kOutput:
        print(out, evaluate(*statement.value));
        break;
      case Statement::Kind::kIf:
        for (const auto& [condition, body] : statement.clauses) {
          if (condition == nullptr || evaluate(*condition).truthy()) return execute(body, out);
        }
        break;
      case Statement::Kind::kFor:
        return execute_loop(statement, out);
      case Statement::Kind::kSet:
        assign(*statement.target, evaluate(*statement.value));
        break;
      case Statement::Kind::kMacro:
        assign(*statement.target, Macro{.definition = &statement, .scope = current_scope()});
        break;
      case Statement::Kind::kWith:
        return execute_in_scope(statement.body, statement.parameters, out);
      case Statement::Kind::kBreak:
        return Flow::kBreak;
      case Statement::Kind::kContinue:
        return Flow::kContinue;
    }
    return Flow::kNext;
  }

  Flow execute_in_scope(const Block& block, std::span<const Statement::Assignment> assignments, TextBuilder& out) {
    List values;
    for (const auto& assignment : assignments) values.push_back(arena_, evaluate(*assignment.value));
    enter_scope(current_scope());
    for (size_t i = 0; i < values.size(); ++i) assign(*assignments[i].target, values[i]);
    const Flow flow = execute(block, out);
    leave_scope();
    return flow;
  }

  // Loops

  Flow execute_loop(const Statement& statement, TextBuilder& out) {
    Loop& loop = *arena_.make<Loop>({.statement = &statement, .scope = current_scope()});
    (statement.condition != nullptr ? loop.candidates : loop.items) = iterate(arena_, evaluate(*statement.value));
    bool completed_once = false;
    for (; has_item(loop, loop.index); ++loop.index) {
      enter_scope(loop.scope);
      define(Module::kLoopSymbol, &loop);
      assign(*statement.target, loop.items[loop.index]);
      const Flow flow = execute(statement.body, out);
      leave_scope();
      if (flow == Flow::kBreak) break;
      completed_once |= flow == Flow::kNext;
    }
    // Jinja runs `else` unless the body has reached its end at least once.
    return completed_once ? Flow::kNext : execute_in_scope(statement.otherwise, {}, out);
  }

  // Tests candidates until the loop has an item at `index` or none are left.
  bool has_item(Loop& loop, size_t index) {
    while (index >= loop.items.size() && !loop.candidates.empty()) {
      const Value candidate = loop.candidates[0];
      loop.candidates = loop.candidates.slice(1, 1, loop.candidates.size() - 1);
      enter_scope(loop.scope);
      assign(*loop.statement->target, candidate);
      if (evaluate(*loop.statement->condition).truthy()) loop.items.push_back(arena_, candidate);
      leave_scope();
    }
    return index < loop.items.size();
  }

  Value loop_attribute(Loop& loop, const Text& attribute) {
    const std::string_view name = attribute.view();
    const auto index = static_cast<int64_t>(loop.index);
    if (name == "index0") return index;
    if (name == "index") return index + 1;
    if (name == "first") return index == 0;
    if (name == "last") return !has_item(loop, index + 1);
    if (name == "previtem" && index > 0) return loop.items[index - 1];
    if (name == "nextitem" && has_item(loop, index + 1)) return loop.items[index + 1];
    if (name == "depth0") return 0;
    if (name == "depth") return 1;
    if (name == "length" || name == "revindex" || name == "revindex0") {
      has_item(loop, std::numeric_limits<size_t>::max());
      const auto size = static_cast<int64_t>(loop.items.size());
      return name == "length" ? size : name == "revindex" ? size - index : size - index - 1;
    }
    return get_attribute(arena_, &loop, attribute);
  }

  // Expressions

  Value evaluate(const Expression& expression) {
    descend();
    line_ = expression.line;
    const Value value = compute(expression);
    --depth_;
    return value;
  }

  Value compute(const Expression& expression) {
    const auto operand = [&](size_t index) { return evaluate(*expression.operands[index]); };
    switch (expression.kind) {
      case kConstant:
        return expression.constant;
      case kName:
        return look_up(expression.symbol);
      case kList:
      case kTuple:
        return make_list(expression);
      case kDict:
        return make_dict(expression);
      case kAttribute:
        return attribute(operand(0), Text(expression.name));
      case kItem:
        return item(expression);
      case kSlice:
        return slice(expression);
      case kCall:
        return call(expression);
      case kFilter:
        if (expression.filter == nullptr) throw Error("unknown filter or test '{}'", expression.name);
        return call_with_arguments(Function{.builtin = expression.filter}, operand(0), expression);
      case kNot:
        return !operand(0).truthy();
      case kNegate:
        return negate(arena_, operand(0));
      case kBinary:
      case kComparison:
        return operate(expression);
      case kAnd:
      case kOr: {
        const Value left = operand(0);
        return left.truthy() == (expression.kind == kOr) ? left : operand(1);
      }
      case kConditional:
        return operand(operand(0).truthy() ? 1 : 2);
      case kCapture:
        break;
    }
    TextBuilder out(arena_);
    execute_in_scope(expression.body, {}, out);
    return out.finish();
  }

  Value make_list(const Expression& expression) {
    List list;
    for (const Expression* operand : expression.operands) list.push_back(arena_, evaluate(*operand));
    return expression.kind == kTuple ? list.as(List::Kind::kTuple) : list;
  }

  Value make_dict(const Expression& expression) {
    auto* dict = arena_.make<Dict>();
    for (size_t i = 0; i < expression.operands.size(); i += 2) {
      const Value key = evaluate(*expression.operands[i]);
      dict->set(arena_, key, evaluate(*expression.operands[i + 1]));
    }
    return dict;
  }

  Value attribute(const Value& object, const Text& name) {
    if (const auto* loop = object.get<Loop*>()) return loop_attribute(**loop, name);
    return get_attribute(arena_, object, name);
  }

  Value item(const Expression& expression) {
    const Value object = evaluate(*expression.operands[0]);
    const Value key = evaluate(*expression.operands[1]);
    return object.is<Loop*>() && key.is<Text>() ? attribute(object, key.to_text()) : get_item(arena_, object, key);
  }

  Value slice(const Expression& expression) {
    Value parts[4];
    for (size_t i = 0; i < 4; ++i) parts[i] = evaluate(*expression.operands[i]);
    return get_slice(arena_, parts[0], parts[1], parts[2], parts[3]);
  }

  // One operator, or a chain of comparisons that stops at the first false one.
  Value operate(const Expression& expression) {
    Value left = evaluate(*expression.operands[0]);
    for (size_t i = 1;; ++i) {
      const Value right = evaluate(*expression.operands[i]);
      const Value result = apply(arena_, expression.operators[i - 1], left, right);
      if (i == expression.operators.size() || !result.truthy()) return result;
      left = right;
    }
  }

  // Calls

  Value call(const Expression& expression) {
    const Expression& callee = *expression.operands[0];
    if (callee.kind != kAttribute) return call_with_arguments(evaluate(callee), {}, expression);
    // A method that is called at once needs no copy of its object in the arena.
    const Value object = evaluate(*callee.operands[0]);
    const Builtin* method = find_method(object, callee.name);
    const Value function = method != nullptr ? Function{.builtin = method} : attribute(object, Text(callee.name));
    if (function.is<Undefined>()) throw Error("a {} has no method '{}' here", object.type_name(), callee.name);
    return call_with_arguments(function, object, expression);
  }

  Value call_with_arguments(const Value& callee, const Value& self, const Expression& expression) {
    const auto arguments = std::span(expression.operands).subspan(1);
    std::vector<Value> positional(arguments.size() - expression.keywords.size());
    std::vector<Keyword> keywords(expression.keywords.size());
    for (size_t i = 0; i < positional.size(); ++i) positional[i] = evaluate(*arguments[i]);
    for (size_t i = 0; i < keywords.size(); ++i) {
      keywords[i] = {.name = expression.keywords[i], .value = evaluate(*arguments[positional.size() + i])};
    }
    Call invocation{.arena = arena_, .self = self, .positional = positional, .keywords = keywords};
    if (const auto* function = callee.get<Function>()) {
      if (function->self != nullptr) invocation.self = *function->self;
      return function->builtin->run(invocation);
    }
    if (!callee.is<Macro>()) callee.fail_expected("something to call");
    const Text output = call_macro(*callee.get<Macro>(), invocation);
    line_ = expression.line;
    return output;
  }

  Text call_macro(const Macro& macro, const Call& invocation) {
    const auto& parameters = macro.definition->parameters;
    const std::string_view name = macro.definition->target->name;
    if (invocation.positional.size() > parameters.size()) {
      throw Error("macro '{}' takes at most {} arguments", name, parameters.size());
    }
    enter_scope(macro.scope);
    size_t keywords_used = 0;
    for (size_t i = 0; i < parameters.size(); ++i) {
      const auto& [target, fallback] = parameters[i];
      Value value = Undefined{target->name};
      if (i < invocation.positional.size()) {
        value = invocation.positional[i];
      } else if (const Value* given = invocation.keyword(target->name)) {
        value = *given;
        ++keywords_used;
      } else if (fallback != nullptr) {
        value = evaluate(*fallback);
      }
      define(target->symbol, value);
    }
    if (keywords_used < invocation.keywords.size()) throw Error("macro '{}' got an unexpected argument", name);
    const Text output = capture(macro.definition->body);
    leave_scope();
    return output;
  }

  Arena& arena_;
  std::span<const Value> globals_;
  std::vector<Variable> variables_;
  std::vector<Scope> scopes_;
  uint32_t last_serial_ = 0;
  int depth_ = 0;
  int line_ = 1;
};

}  // namespace

Text interpret(Arena& arena, const Module& module, std::span<const Value> globals) {
  return Interpreter(arena, globals).run(module.body);
}

}  // namespace brasa::jinja
