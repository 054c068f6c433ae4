#include "chat/chat.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>
#include <format>
#include <functional>
#include <iterator>
#include <utility>

#include "base/error.h"
#include "chat/prompt/history.h"
#include "chat/prompt/marks.h"
#include "chat/prompt/prompt_encoder.h"
#include "chat/prompt/prompt_template.h"
#include "chat/prompt/tool_text.h"

namespace brasa {
namespace {

constexpr const char* kEnableThinking = "enable_thinking";
constexpr const char* kPreserveReasoning = "preserve_reasoning";

template <class T>
std::optional<T> first_of(std::optional<T> preferred, std::optional<T> fallback) {
  return preferred ? std::move(preferred) : std::move(fallback);
}

std::optional<bool> find_switch(const Json& kwargs, const char* name) {
  const auto found = kwargs.find(name);
  if (found == kwargs.end() || found->is_null()) return std::nullopt;
  if (!found->is_boolean()) throw Error("the template's variable {} must be true or false", name);
  return found->get<bool>();
}

// The options, with the template's switch among them.
ReasoningOptions with_switch(ReasoningOptions options, const Json& kwargs) {
  options.enabled = first_of(options.enabled, find_switch(kwargs, kEnableThinking));
  return options;
}

// llama-server's variable stands for those that templates know.
void spell_out_preservation(Json& kwargs) {
  if (const auto preserve = find_switch(kwargs, kPreserveReasoning))
    kwargs.update(preserve_reasoning_kwargs(*preserve));
}

ReasoningOptions settle(const ReasoningOptions& request, const ReasoningOptions& server) {
  ReasoningOptions options{.enabled = first_of(request.enabled, server.enabled),
                           .budget = first_of(request.budget, server.budget),
                           .budget_message = first_of(request.budget_message, server.budget_message),
                           .format = first_of(request.format, server.format)};
  if (options.budget == 0) options.enabled = false;
  if (options.enabled == false) options.budget = 0;
  return options;
}

// An agent's history may end on an assistant's message after compaction or a broken stream, and then wants a new turn.
// Agents send tools, and those who put words in the model's mouth seldom do.
bool continues_final_message(const Conversation& conversation, bool prefill_assistant) {
  if (conversation.messages.empty() || conversation.messages.back().role != Role::kAssistant) return false;
  const Message& last = conversation.messages.back();
  if (conversation.continue_final_message == true && !last.tool_calls.empty()) {
    throw Error("an assistant's message with tool calls cannot be continued");
  }
  if (conversation.continue_final_message) return *conversation.continue_final_message;
  if (!conversation.add_generation_prompt || !last.tool_calls.empty()) return false;
  const bool is_blank = last.content.empty() && last.reasoning.value_or("").empty();
  return is_blank || (prefill_assistant && conversation.tools.empty());
}

enum class Thinking { kNotBegun, kOpen, kClosed };

Thinking thinking_at_end(const MarkedText& prompt) {
  const std::string tail = boost::trim_right_copy(std::string(trusted_tail(prompt)));
  if (ends_in_reasoning(tail)) return Thinking::kOpen;
  return tail.ends_with(kThinkClose) ? Thinking::kClosed : Thinking::kNotBegun;
}

Thinking close_thinking(MarkedText& prompt) {
  prompt.text += std::format("\n{}\n\n", kThinkClose);
  return Thinking::kClosed;
}

// Writes the start of a reply after the generation prompt. Reasoning without any text is left open.
Thinking append_prefill(MarkedText& prompt, const Message& start, Thinking thinking) {
  if (start.reasoning && !start.reasoning->empty() && thinking != Thinking::kClosed) {
    if (thinking == Thinking::kNotBegun) prompt.text += std::format("{}\n", kThinkOpen);
    append_untrusted(prompt, *start.reasoning);
    thinking = Thinking::kOpen;
  }
  if (start.content.empty()) return thinking;
  if (thinking == Thinking::kOpen) close_thinking(prompt);
  append_untrusted(prompt, start.content);
  return Thinking::kClosed;
}

// A prompt, and what it has settled about the reply.
struct Draft {
  const PromptTemplate& prompt_template;
  RenderedPrompt prompt;
  ReasoningOptions reasoning;
  bool opened_reasoning = false;  // by the generation prompt
  std::string prefill;
  Thinking thinking = Thinking::kNotBegun;  // after the prefill
};

}  // namespace

struct Chat::State {
  State(Tokenizer model_tokenizer, ChatSettings chosen)
      : tokenizer(std::move(model_tokenizer)),
        settings(std::move(chosen)),
        plain_template(tokenizer, settings.chat_template),
        constraints(tokenizer),
        memory(std::make_shared<TurnMemory>(settings.remembered_tokens)) {
    if (!settings.tool_use_template.empty()) tool_template.emplace(tokenizer, settings.tool_use_template);
    settings.reasoning = with_switch(settings.reasoning, settings.template_kwargs);
    if (settings.preserve_reasoning) settings.template_kwargs[kPreserveReasoning] = *settings.preserve_reasoning;
    spell_out_preservation(settings.template_kwargs);
    use_turns_file(&TurnMemory::load);
  }
  ~State() { use_turns_file(&TurnMemory::save); }

  void use_turns_file(auto action) const noexcept try {
    if (!settings.turns_file.empty()) std::invoke(action, *memory, settings.turns_file);
  } catch (const std::exception& error) {
    spdlog::warn("generated turns are not kept across this restart: {}", error.what());
  }

  const PromptTemplate& template_for(bool has_tools) const {
    return has_tools && tool_template ? *tool_template : plain_template;
  }

  // Takes the conversation's messages and tools.
  Draft write(Conversation& conversation) const;
  EncodedPrompt encode(const Draft& draft, const std::string& scope) const;
  EventStream::TurnObserver observer(GeneratedTurn turn, const std::string& scope, bool reasons) const;

  Tokenizer tokenizer;
  ChatSettings settings;
  PromptTemplate plain_template;
  std::optional<PromptTemplate> tool_template;
  ConstraintCompiler constraints;
  std::shared_ptr<TurnMemory> memory;  // listeners may outlive the rest
};

Draft Chat::State::write(Conversation& conversation) const {
  std::vector<Message>& messages = conversation.messages;
  refuse_new_attachment(messages);
  describe_deferred_tools(conversation);
  Draft draft{
      .prompt_template = template_for(!conversation.tools.empty()),
      .reasoning = settle(with_switch(conversation.reasoning, conversation.template_kwargs), settings.reasoning)};
  const TemplateTraits& traits = draft.prompt_template.traits();
  if (traits.reasons) std::ranges::for_each(messages, separate_reasoning);

  std::optional<Message> start;
  if (continues_final_message(conversation, settings.prefill_assistant)) {
    start = std::move(messages.back());
    messages.pop_back();
    if (!traits.reasons) start->reasoning.reset();
  }
  TemplateInput input{.messages = tidy_history(std::move(messages)),
                      .tools = conversation.tools,
                      .server_kwargs = settings.template_kwargs,
                      .client_kwargs = std::move(conversation.template_kwargs),
                      .add_generation_prompt = conversation.add_generation_prompt || start};
  spell_out_preservation(input.client_kwargs);
  if (draft.reasoning.enabled || traits.reasons) {
    input.client_kwargs[kEnableThinking] = draft.reasoning.enabled.value_or(true);
  }
  if (!traits.takes_parallel_calls) input.messages = one_call_a_turn(std::move(input.messages));

  RenderedPrompt& prompt = draft.prompt;
  std::ranges::copy_if(input.messages, std::back_inserter(prompt.replies),
                       [](const Message& message) { return message.role == Role::kAssistant; });
  prompt.frames = traits.frames;
  prompt.text = draft.prompt_template.render(std::move(input));
  prompt.tools = std::move(conversation.tools);
  std::ranges::move(conversation.deferred_tools, std::back_inserter(prompt.tools));

  draft.thinking = thinking_at_end(prompt.text);
  // Some templates have no switch.
  if (draft.thinking == Thinking::kOpen && draft.reasoning.enabled == false)
    draft.thinking = close_thinking(prompt.text);
  draft.opened_reasoning = draft.thinking == Thinking::kOpen;
  if (start) {
    const size_t size = prompt.text.text.size();
    draft.thinking = append_prefill(prompt.text, *start, draft.thinking);
    draft.prefill = prompt.text.text.substr(size);
  }
  return draft;
}

EncodedPrompt Chat::State::encode(const Draft& draft, const std::string& scope) const {
  EncodedPrompt encoded = encode_prompt(draft.prompt, tokenizer, *memory, scope);
  ensure_bos(encoded.tokens, tokenizer);
  return encoded;
}

EventStream::TurnObserver Chat::State::observer(GeneratedTurn turn, const std::string& scope, bool reasons) const {
  return
      [turns = memory, start = std::move(turn), scope, reasons](const Message& message, std::span<const Token> tokens) {
        // A header that the model wrote was hidden from the client, and must not come back as a turn.
        if (tokens.empty() || std::ranges::find(tokens, start.tokens.front()) != tokens.end()) return;
        GeneratedTurn generated = start;
        generated.tokens.insert(generated.tokens.end(), tokens.begin(), tokens.end() - 1);
        generated.message = message;
        generated.message.role = Role::kAssistant;
        if (reasons) separate_reasoning(generated.message);
        turns->remember(scope, std::move(generated));
      };
}

void ensure_bos(std::vector<Token>& prompt, const Tokenizer& tokenizer) {
  const std::optional<Token> bos = tokenizer.bos();
  if (bos && tokenizer.adds_bos() && (prompt.empty() || prompt.front() != *bos)) prompt.insert(prompt.begin(), *bos);
}

Chat::Chat(const Tokenizer& tokenizer, ChatSettings settings)
    : state_(std::make_unique<State>(tokenizer, std::move(settings))) {}
Chat::Chat(Chat&&) noexcept = default;
Chat::~Chat() = default;

ChatPrompt Chat::prepare(Conversation conversation) const {
  Draft draft = state_->write(conversation);
  EncodedPrompt encoded = state_->encode(draft, conversation.cache_scope);
  const TemplateTraits& traits = draft.prompt_template.traits();
  const ToolSyntax* syntax = draft.prompt.tools.empty() ? nullptr : &draft.prompt_template.syntax();

  ChatPrompt prompt{.tokens = std::move(encoded.tokens)};
  prompt.constraint = state_->constraints.for_reply(
      {.tools = draft.prompt.tools,
       .syntax = syntax,
       .tool_choice = conversation.tool_choice,
       .parallel_tool_calls = conversation.parallel_tool_calls && traits.takes_parallel_calls,
       .response_format = std::move(conversation.response_format),
       .starts_in_reasoning = draft.thinking == Thinking::kOpen,
       .may_open_reasoning = traits.reasons && draft.thinking == Thinking::kNotBegun,
       .reasoning_budget = draft.reasoning.budget.value_or(-1),
       .budget_message = draft.reasoning.enabled == false ? "" : draft.reasoning.budget_message.value_or(""),
       .prefill = draft.prefill},
      conversation.cache_scope);
  if (encoded.next_turn && draft.prefill.empty()) {
    prompt.remember = state_->observer(std::move(*encoded.next_turn), conversation.cache_scope, traits.reasons);
  }
  prompt.format = {.syntax = conversation.tool_choice.mode == ToolChoice::Mode::kNone ? nullptr : syntax,
                   .tools = std::move(draft.prompt.tools),
                   .has_reasoning = traits.reasons,
                   .starts_in_reasoning = draft.opened_reasoning,
                   .reasoning_format = draft.reasoning.format.value_or(ReasoningFormat::kSeparate),
                   .prefill = std::move(draft.prefill)};
  return prompt;
}

size_t Chat::count_tokens(Conversation conversation) const {
  return state_->encode(state_->write(conversation), conversation.cache_scope).tokens.size();
}

std::string Chat::render(Conversation conversation) const { return state_->write(conversation).prompt.text.text; }

const ConstraintCompiler& Chat::constraints() const { return state_->constraints; }

const std::string& Chat::template_source() const { return state_->plain_template.source(); }

// What the server can do with this template, which is more than the template can alone.
Json Chat::capabilities() const {
  return {{"supports_string_content", true},
          {"supports_typed_content", false},
          {"supports_tools", true},
          {"supports_tool_calls", true},
          {"supports_parallel_tool_calls", state_->template_for(true).traits().takes_parallel_calls},
          {"supports_system_role", state_->plain_template.traits().takes_system},
          {"supports_preserve_reasoning", state_->plain_template.traits().preserves_reasoning},
          {"supports_object_arguments", true}};
}

}  // namespace brasa
