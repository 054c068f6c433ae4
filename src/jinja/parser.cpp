// Recursive descent over Jinja2's grammar, with its precedence.

#include <algorithm>
#include <charconv>
#include <initializer_list>
#include <utility>

#include "base/error.h"
#include "jinja/builtins.h"
#include "jinja/syntax.h"

namespace brasa::jinja {
namespace {

using enum Expression::Kind;
using enum Operator;
using Words = std::initializer_list<std::string_view>;

struct Infix {
  std::string_view symbol;
  Operator op;
  int level;  // a higher one binds tighter
};

constexpr int kComparisonLevel = 0;
// NOLINTBEGIN(modernize-use-designated-initializers): a table
constexpr Infix kInfixes[] = {
    {"==", kEqual, 0},   {"!=", kNotEqual, 0},       {"<", kLess, 0},     {"<=", kLessOrEqual, 0},
    {">", kGreater, 0},  {">=", kGreaterOrEqual, 0}, {"in", kIn, 0},      {"+", kAdd, 1},
    {"-", kSubtract, 1}, {"~", kConcatenate, 2},     {"*", kMultiply, 3}, {"/", kDivide, 3},
    {"%", kModulo, 3},   {"//", kFloorDivide, 3},    {"**", kPower, 4},
};
// NOLINTEND(modernize-use-designated-initializers)

class Parser {
 public:
  explicit Parser(Module& module) : module_(module), current_(module.lexemes.data()) {}

  // Reads statements up to a tag that starts with one of `ends`, and leaves that word unread.
  Block block(Words ends) {
    descend();
    Block statements;
    while (current_->kind != Lexeme::Kind::kEnd) {
      if (current_->kind == Lexeme::Kind::kText) {
        statements.push_back(output(constant(Text(current_->text))));
        ++current_;
      } else if (accept("{{")) {
        statements.push_back(output(tuple()));
        expect("}}");
      } else {
        expect("{%");
        if (at(ends)) break;
        statements.push_back(statement());
        expect("%}");
      }
    }
    if (ends.size() > 0 && !at(ends)) fail_expected(std::format("'{}'", *ends.begin()));
    --depth_;
    return statements;
  }

 private:
  // Lexemes

  bool at(std::string_view word, int ahead = 0) const {
    const Lexeme& lexeme = current_[ahead];
    return (lexeme.kind == Lexeme::Kind::kName || lexeme.kind == Lexeme::Kind::kSymbol) && lexeme.text == word;
  }
  bool at(Words words) const {
    return std::ranges::any_of(words, [&](std::string_view word) { return at(word); });
  }
  bool accept(std::string_view word) {
    if (!at(word)) return false;
    ++current_;
    return true;
  }
  void expect(std::string_view word) {
    if (!accept(word)) fail_expected(std::format("'{}'", word));
  }
  std::string_view expect_name() {
    if (current_->kind != Lexeme::Kind::kName) fail_expected("a name");
    return current_++->text;
  }
  // In a list with commas, whether an item follows. Reads the comma or the closing bracket.
  bool next_item(bool first, std::string_view closing) {
    if (!first && !at(closing)) expect(",");
    return !accept(closing);
  }

  [[noreturn]] void fail(std::string_view message) const { fail_at(current_->line, message); }
  [[noreturn]] void fail_expected(std::string_view what) const {
    if (current_->kind == Lexeme::Kind::kEnd) fail(std::format("expected {} before the end", what));
    if (current_->kind == Lexeme::Kind::kString) fail(std::format("expected {}, found a string", what));
    fail(std::format("expected {}, found '{}'", what, current_->text));
  }
  void check_depth(int depth) const {
    if (depth > kMaxSyntaxDepth) fail(std::format("the template is nested more than {} deep", kMaxSyntaxDepth));
  }
  // The caller decrements depth_ when it is done.
  void descend() { check_depth(++depth_); }

  // Nodes

  Expression* node(Expression::Kind kind, std::initializer_list<const Expression*> operands = {}) {
    Expression* expression = &module_.expressions.emplace_back();
    expression->kind = kind;
    expression->line = current_->line;
    for (const Expression* operand : operands) add_operand(expression, operand);
    return expression;
  }
  void add_operand(Expression* parent, const Expression* operand) const {
    parent->operands.push_back(operand);
    parent->height = std::max(parent->height, operand->height + 1);
    check_depth(parent->height);
  }
  const Expression* constant(const Value& value) {
    Expression* expression = node(kConstant);
    expression->constant = value;
    return expression;
  }
  Statement* node(Statement::Kind kind) {
    Statement* created = &module_.statements.emplace_back();
    created->kind = kind;
    return created;
  }
  const Statement* output(const Expression* value) {
    Statement* created = node(Statement::Kind::kOutput);
    created->value = value;
    return created;
  }

  // Statements. Each stops before the %} of its last tag.

  const Statement* statement() {
    if (accept("if")) return if_statement();
    if (accept("for")) return for_statement();
    if (accept("set")) return set_statement();
    if (accept("macro")) return macro_statement();
    if (accept("with")) return with_statement();
    if (accept("filter")) return output(capture(true, "endfilter"));
    if (accept("generation")) return output(capture(false, "endgeneration"));
    if (!at({"break", "continue"})) fail(std::format("unknown or misplaced tag '{}'", expect_name()));
    if (!in_loop_) fail(std::format("'{}' is not directly in a loop", current_->text));
    return node(expect_name() == "break" ? Statement::Kind::kBreak : Statement::Kind::kContinue);
  }

  Block body(Words ends, bool in_loop) {
    accept(":");
    expect("%}");
    const bool outer = std::exchange(in_loop_, in_loop);
    Block statements = block(ends);
    in_loop_ = outer;
    return statements;
  }
  Block last_body(std::string_view end, bool in_loop) {
    Block statements = body({end}, in_loop);
    expect(end);
    return statements;
  }

  const Statement* if_statement() {
    Statement* result = node(Statement::Kind::kIf);
    do {
      const Expression* condition = tuple(&Parser::disjunction);
      result->clauses.push_back({.condition = condition, .body = body({"endif", "elif", "else"}, in_loop_)});
    } while (accept("elif"));
    if (accept("else")) result->clauses.push_back({.body = body({"endif"}, in_loop_)});
    expect("endif");
    return result;
  }

  const Statement* for_statement() {
    Statement* result = node(Statement::Kind::kFor);
    result->target = tuple(&Parser::target);
    expect("in");
    result->value = tuple(&Parser::disjunction);
    if (accept("if")) result->condition = expression();
    result->body = body({"endfor", "else"}, true);
    if (accept("else")) result->otherwise = body({"endfor"}, in_loop_);
    expect("endfor");
    return result;
  }

  const Statement* set_statement() {
    Statement* result = node(Statement::Kind::kSet);
    result->target = tuple(&Parser::target);
    result->value = accept("=") ? tuple() : capture(accept("|"), "endset");
    return result;
  }

  const Statement* macro_statement() {
    Statement* result = node(Statement::Kind::kMacro);
    result->target = variable();
    expect("(");
    while (next_item(result->parameters.empty(), ")")) {
      const Expression* name = variable();
      result->parameters.push_back({.target = name, .value = accept("=") ? expression() : nullptr});
    }
    result->body = last_body("endmacro", false);
    return result;
  }

  const Statement* with_statement() {
    Statement* result = node(Statement::Kind::kWith);
    while (!at("%}")) {
      if (!result->parameters.empty()) expect(",");
      const Expression* names = tuple(&Parser::target);
      expect("=");
      result->parameters.push_back({.target = names, .value = expression()});
    }
    result->body = last_body("endwith", in_loop_);
    return result;
  }

  // The output of a block, passed through the filters in its opening tag.
  const Expression* capture(bool has_filters, std::string_view end) {
    Expression* captured = node(kCapture);
    const Expression* result = captured;
    for (bool more = has_filters; more; more = accept("|")) result = filter(result);
    captured->body = last_body(end, false);
    return result;
  }

  const Expression* target() {
    if (accept("(")) {
      descend();
      const Expression* names = tuple(&Parser::target);
      expect(")");
      --depth_;
      return names;
    }
    const Expression* name = variable();
    return accept(".") ? attribute(name) : name;
  }

  // Expressions, from the loosest binding to the tightest.

  // One item, or several with commas and no brackets.
  const Expression* tuple(const Expression* (Parser::*item)() = &Parser::expression) {
    const Expression* first = (this->*item)();
    if (!at(",")) return first;
    Expression* result = node(kTuple, {first});
    while (accept(",") && !at({"}}", "%}", ")"})) add_operand(result, (this->*item)());
    return result;
  }

  const Expression* expression() {
    descend();
    const Expression* result = disjunction();
    while (accept("if")) {
      const Expression* condition = disjunction();
      result = node(kConditional, {condition, result, accept("else") ? expression() : constant(Undefined())});
    }
    --depth_;
    return result;
  }

  const Expression* disjunction() {
    const Expression* result = conjunction();
    while (accept("or")) result = node(kOr, {result, conjunction()});
    return result;
  }

  const Expression* conjunction() {
    const Expression* result = negation();
    while (accept("and")) result = node(kAnd, {result, negation()});
    return result;
  }

  const Expression* negation() {
    int count = 0;
    while (accept("not")) ++count;
    const Expression* result = comparison();
    for (; count > 0; --count) result = node(kNot, {result});
    return result;
  }

  const Infix* infix() const {
    const auto* found = std::ranges::find_if(kInfixes, [&](const Infix& entry) { return at(entry.symbol); });
    return found != std::end(kInfixes) ? found : nullptr;
  }

  std::optional<Operator> accept_comparison() {
    if (at("not") && at("in", 1)) {
      current_ += 2;
      return kNotIn;
    }
    const Infix* found = infix();
    if (found == nullptr) return std::nullopt;
    ++current_;
    return found->op;
  }

  const Expression* comparison() {
    const Expression* first = binary(kComparisonLevel);
    Expression* chain = nullptr;
    while (const auto op = accept_comparison()) {
      if (chain == nullptr) chain = node(kComparison, {first});
      chain->operators.push_back(*op);
      add_operand(chain, binary(kComparisonLevel));
    }
    return chain != nullptr ? chain : first;
  }

  // Reads the operators above `level`. All associate to the left, even **.
  const Expression* binary(int level) {
    const Expression* result = filtered(unary());
    for (const Infix* found = infix(); found != nullptr && found->level > level; found = infix()) {
      ++current_;
      Expression* operation = node(kBinary, {result, binary(found->level)});
      operation->operators = {found->op};
      result = operation;
    }
    return result;
  }

  const Expression* filtered(const Expression* subject) {
    while (at({"|", "is"})) subject = current_++->text == "|" ? filter(subject) : test(subject);
    return subject;
  }

  const Expression* filter(const Expression* subject) {
    Expression* result = node(kFilter, {subject});
    result->name = expect_name();
    result->filter = find_filter(result->name);
    if (at("(")) arguments(result);
    return result;
  }

  const Expression* test(const Expression* subject) {
    const bool negated = accept("not");
    Expression* result = node(kFilter, {subject});
    result->name = expect_name();
    result->filter = find_test(result->name);
    // One argument needs no brackets, as in `is divisibleby 3`.
    const bool at_operand = current_->kind != Lexeme::Kind::kSymbol || at({"[", "{"});
    if (at("(")) {
      arguments(result);
    } else if (at_operand && !at({"else", "or", "and"})) {
      add_operand(result, postfix(primary()));
    }
    return negated ? node(kNot, {result}) : result;
  }

  void arguments(Expression* call) {
    expect("(");
    while (next_item(call->operands.size() == 1, ")")) {
      if (current_->kind == Lexeme::Kind::kName && at("=", 1)) {
        call->keywords.push_back(expect_name());
        expect("=");
      } else if (!call->keywords.empty()) {
        fail("a positional argument follows a keyword argument");
      }
      add_operand(call, expression());
    }
  }

  const Expression* unary() {
    if (!at({"-", "+"})) return postfix(primary());
    descend();
    const bool plus = current_++->text == "+";
    const Expression* negated = node(kNegate, {unary()});
    --depth_;
    return plus ? node(kNegate, {negated}) : negated;
  }

  const Expression* postfix(const Expression* result) {
    while (true) {
      if (accept(".")) {
        result = current_->kind == Lexeme::Kind::kInteger ? node(kItem, {result, primary()}) : attribute(result);
      } else if (accept("[")) {
        result = subscript(result);
        expect("]");
      } else if (at("(")) {
        Expression* call = node(kCall, {result});
        arguments(call);
        result = call;
      } else {
        return result;
      }
    }
  }

  const Expression* attribute(const Expression* object) {
    Expression* result = node(kAttribute, {object});
    result->name = expect_name();
    return result;
  }

  const Expression* subscript(const Expression* object) {
    const auto bound = [&] { return at({":", "]"}) ? constant(None()) : expression(); };
    const Expression* start = at(":") ? constant(None()) : expression();
    if (!accept(":")) return node(kItem, {object, start});
    const Expression* stop = bound();
    return node(kSlice, {object, start, stop, accept(":") ? bound() : constant(None())});
  }

  const Expression* primary() {
    if (accept("true") || accept("True")) return constant(true);
    if (accept("false") || accept("False")) return constant(false);
    if (accept("none") || accept("None")) return constant(None());
    if (current_->kind == Lexeme::Kind::kName) return variable();
    if (current_->kind == Lexeme::Kind::kInteger) return number<int64_t>();
    if (current_->kind == Lexeme::Kind::kFloat) return number<double>();
    if (current_->kind == Lexeme::Kind::kString) {
      std::string& text = current_++->text;
      while (current_->kind == Lexeme::Kind::kString) text += current_++->text;
      return constant(Text(text));
    }
    if (accept("(")) {
      const Expression* inner = at(")") ? node(kTuple) : tuple();
      expect(")");
      return inner;
    }
    if (!at({"[", "{"})) fail_expected("an expression");
    const bool is_dict = current_++->text == "{";
    Expression* result = node(is_dict ? kDict : kList);
    while (next_item(result->operands.empty(), is_dict ? "}" : "]")) {
      add_operand(result, expression());
      if (!is_dict) continue;
      expect(":");
      add_operand(result, expression());
    }
    return result;
  }

  template <class Number>
  const Expression* number() {
    const std::string& digits = current_->text;
    Number value{};
    if (std::from_chars(digits.data(), digits.data() + digits.size(), value).ec != std::errc()) {
      fail("a number is out of range");
    }
    ++current_;
    return constant(value);
  }

  const Expression* variable() {
    Expression* result = node(kName);
    result->name = expect_name();
    result->symbol = module_.symbols.try_emplace(result->name, module_.symbols.size()).first->second;
    return result;
  }

  Module& module_;
  Lexeme* current_;
  int depth_ = 0;
  bool in_loop_ = false;
};

}  // namespace

Module::Module(std::string_view source) {
  if (source.size() > kMaxSourceBytes) throw Error("the template is longer than {} bytes", kMaxSourceBytes);
  lexemes = lex(source);
  body = Parser(*this).block({});
}

}  // namespace brasa::jinja
