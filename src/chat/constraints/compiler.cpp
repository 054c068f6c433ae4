#include "chat/constraints/compiler.h"

#include <spdlog/spdlog.h>

#include <ctime>
#include <future>
#include <mutex>
#include <unordered_map>

#include "base/error.h"
#include "base/printable.h"
#include "chat/constraints/reply_constraint.h"
#include "grammar/gbnf.h"
#include "grammar/schema_grammar.h"

namespace brasa {
namespace {

constexpr size_t kMostCachedBytes = 256 << 20;
constexpr size_t kMostCachedEntries = 4096;
constexpr double kMostSecondsForTools = 2;  // of one request; a hundred real tools take a small part of it

// The processor time of this thread, which other work on the machine does not lengthen.
double thread_seconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + (1e-9 * static_cast<double>(time.tv_nsec));
}

struct OutOfTime : std::exception {};

void check_deadline(double deadline) {
  if (thread_seconds() > deadline) throw OutOfTime();
}

std::string cache_key(std::string_view scope, std::string_view content) {
  return std::format("{}:{}{}", scope.size(), scope, content);
}

std::string joined(const std::vector<std::string>& notes) {
  std::string text;
  for (const std::string& note : notes) text.append(text.empty() ? "" : "; ").append(note);
  return text;
}

Ebnf write_format(const ResponseFormat& format, const Tokenizer& tokenizer) {
  if (format.kind == ResponseFormat::Kind::kGrammar) return read_gbnf(format.grammar, tokenizer);
  const SchemaGraph graph = read_schema(format.schema);
  if (!graph.unenforced.empty()) throw Error("cannot enforce {}", joined(graph.unenforced));
  return json_grammar(*graph.root);
}

std::string bare_value_end(const ToolSyntax& syntax) {
  return std::format("{}{}", syntax.value_padding, syntax.parameter_close);
}

// What the prompt holds of the answer.
std::string_view answer_in(std::string_view prefill) {
  const size_t close = prefill.find(kThinkClose);
  if (close == std::string_view::npos) return prefill;
  prefill.remove_prefix(close + kThinkClose.size());
  return prefill.substr(std::min(prefill.find_first_not_of('\n'), prefill.size()));
}

}  // namespace

struct ConstraintCompiler::State {
  explicit State(const Tokenizer& tokenizer)
      : lexicon(std::async(std::launch::async, [tokenizer] { return std::make_shared<const Lexicon>(tokenizer); })) {}

  template <class Value>
  std::optional<Value> find(const std::unordered_map<std::string, Value>& cache, const std::string& key) {
    const std::scoped_lock lock(mutex);
    const auto found = cache.find(key);
    return found == cache.end() ? std::nullopt : std::optional(found->second);
  }

  template <class Value>
  Value keep(std::unordered_map<std::string, Value>& cache, const std::string& key, const Value& value) {
    const std::scoped_lock lock(mutex);
    key_bytes += key.size();
    has_grown = true;
    return cache.try_emplace(key, value).first->second;
  }

  // Agents bring the same tools again and again, and all of them compile in a moment, so a full cache starts anew.
  void make_room() {
    const std::scoped_lock lock(mutex);
    if (!std::exchange(has_grown, false)) return;
    size_t bytes = key_bytes;
    for (const auto& [key, grammar] : grammars) bytes += grammar.bytes();
    if (bytes <= kMostCachedBytes && grammars.size() + plans.size() <= kMostCachedEntries) return;
    grammars.clear();
    plans.clear();
    key_bytes = 0;
  }

  Grammar compile(const Ebnf& ebnf, std::string_view scope) {
    const std::string key = cache_key(scope, ebnf.text());
    if (const std::optional<Grammar> known = find(grammars, key)) return *known;
    return keep(grammars, key, Grammar(ebnf, lexicon.get()->vocabulary));
  }

  std::optional<Grammar> compile(const ResponseFormat& format, std::string_view scope) {
    if (format.kind == ResponseFormat::Kind::kText) return std::nullopt;
    return compile(write_format(format, lexicon.get()->tokenizer), scope);
  }

  std::shared_ptr<const ArgumentPlan> plan_tool(const std::string& name, const Json& parameters,
                                                const ToolSyntax& syntax, std::string_view scope, double deadline) {
    const std::string value_end = bare_value_end(syntax);
    const std::string text = parameters.dump(-1, ' ', false, Json::error_handler_t::replace);
    const std::string key = cache_key(scope, value_end + cache_key(name, text));
    if (const auto known = find(plans, key)) return *known;
    check_deadline(deadline);

    auto plan = std::make_shared<const ArgumentPlan>(parameters, value_end, *lexicon.get(), [&](const Ebnf& ebnf) {
      check_deadline(deadline);
      return compile(ebnf, scope);
    });
    if (!plan->relaxed().empty())
      spdlog::warn("tool {}: not enforcing {}", printable(name), printable(joined(plan->relaxed()), 1000));
    return keep(plans, key, plan);
  }

  CallRules plan_calls(const ReplyRules& rules, std::string_view scope) {
    static const Json kNoParameters = {{"type", "object"}, {"properties", Json::object()}};
    const ToolChoice& choice = rules.tool_choice;
    const bool is_named = choice.mode == ToolChoice::Mode::kNamed;
    CallRules calls{.syntax = rules.syntax, .is_parallel = rules.parallel_tool_calls && !is_named};
    if (rules.syntax == nullptr || choice.mode == ToolChoice::Mode::kNone) return calls;

    const double deadline = thread_seconds() + kMostSecondsForTools;
    std::shared_ptr<const ArgumentPlan> any_arguments;
    for (const Json& tool : rules.tools) {
      const Json& function = tool.at("function");
      const auto& name = function.at("name").get_ref<const std::string&>();
      if (is_named && name != choice.name) continue;
      const auto parameters = function.find("parameters");
      const bool has_parameters = parameters != function.end() && !parameters->is_null();
      auto& plan = calls.tools.emplace_back(CallRules::Tool{.name = spell_name(name, rules.syntax->is_xml())}).plan;
      try {
        plan = any_arguments
                   ? any_arguments
                   : plan_tool(name, has_parameters ? *parameters : kNoParameters, *rules.syntax, scope, deadline);
      } catch (const OutOfTime&) {
        spdlog::warn("tool {} and those after it: not enforcing their arguments, as the tools take too long to compile",
                     printable(name));
        plan = any_arguments =
            std::make_shared<const ArgumentPlan>(true, bare_value_end(*rules.syntax), *lexicon.get(), nullptr);
      }
    }
    return calls;
  }

  std::shared_future<std::shared_ptr<const Lexicon>> lexicon;
  std::mutex mutex;
  std::unordered_map<std::string, Grammar> grammars;
  std::unordered_map<std::string, std::shared_ptr<const ArgumentPlan>> plans;
  size_t key_bytes = 0;
  bool has_grown = false;
};

ConstraintCompiler::ConstraintCompiler(const Tokenizer& tokenizer) : state_(std::make_unique<State>(tokenizer)) {}
ConstraintCompiler::ConstraintCompiler(ConstraintCompiler&&) noexcept = default;
ConstraintCompiler::~ConstraintCompiler() = default;

ConstraintFactory ConstraintCompiler::for_reply(const ReplyRules& rules, std::string_view scope) const {
  const ToolChoice& choice = rules.tool_choice;
  state_->make_room();
  ReplyPlan plan{
      .calls = state_->plan_calls(rules, scope),
      .must_call = choice.mode == ToolChoice::Mode::kRequired || choice.mode == ToolChoice::Mode::kNamed,
      .format = state_->compile(rules.response_format, scope),
      .starts_in_reasoning = rules.starts_in_reasoning,
      .may_open_reasoning = rules.may_open_reasoning,
      .reasoning_budget = rules.starts_in_reasoning || rules.may_open_reasoning ? rules.reasoning_budget : -1,
      .prefill = std::string(rules.starts_in_reasoning ? "" : answer_in(rules.prefill))};
  if (plan.must_call && plan.calls.tools.empty()) {
    if (choice.mode == ToolChoice::Mode::kRequired) throw Error("tool_choice requires a call, but there are no tools");
    throw Error("tool_choice names '{}', which is not among the tools", printable(choice.name));
  }
  if (plan.calls.syntax == nullptr && !plan.format && plan.reasoning_budget < 0) return {};

  plan.lexicon = state_->lexicon.get();
  // A client's message is text, but the tag may be a control token.
  const Tokenizer& tokenizer = plan.lexicon->tokenizer;
  plan.reasoning_end = tokenizer.encode(rules.budget_message + '\n', false);
  std::ranges::copy(tokenizer.encode(kThinkClose, true), std::back_inserter(plan.reasoning_end));
  return [shared = std::make_shared<const ReplyPlan>(std::move(plan))] { return make_reply_constraint(shared); };
}

ConstraintFactory ConstraintCompiler::for_completion(const ResponseFormat& format, std::string_view scope) const {
  return for_reply({.response_format = format}, scope);
}

}  // namespace brasa
