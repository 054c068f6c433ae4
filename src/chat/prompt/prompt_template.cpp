#include "chat/prompt/prompt_template.h"

#include <algorithm>
#include <format>
#include <utility>

#include "chat/prompt/history.h"
#include "chat/prompt/tool_text.h"

namespace brasa {
namespace {

constexpr std::string_view kChatMl =
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}";

// Templates test whether a key is there, so one with nothing to say is left out.
Json message_variable(const Message& message) {
  Json variable = {{"role", kRoleNames[static_cast<size_t>(message.role)]}, {"content", message.content}};
  if (message.name) variable["name"] = *message.name;
  if (message.reasoning) variable["reasoning_content"] = *message.reasoning;
  if (message.tool_call_id) variable["tool_call_id"] = *message.tool_call_id;
  for (const ToolCall& call : message.tool_calls) {
    variable["tool_calls"].push_back(
        {{"id", call.id}, {"type", "function"}, {"function", {{"name", call.name}, {"arguments", call.arguments}}}});
  }
  return variable;
}

std::string piece_of(const Tokenizer& tokenizer, std::optional<Token> token) {
  return token ? std::string(tokenizer.piece(*token)) : "";
}

std::vector<Message>::iterator after_system(std::vector<Message>& messages) {
  return messages.begin() + (!messages.empty() && messages.front().role == Role::kSystem ? 1 : 0);
}

void turn_into_reminders(std::span<Message> messages) {
  for (Message& message : messages) {
    if (message.role != Role::kSystem) continue;
    message = {.content = std::format("<system-reminder>\n{}\n</system-reminder>", message.content)};
  }
}

}  // namespace

Json preserve_reasoning_kwargs(bool preserve) {
  return {{"preserve_thinking", preserve},
          {"clear_thinking", !preserve},
          {"drop_thinking", !preserve},
          {"truncate_history_thinking", !preserve}};
}

PromptTemplate::PromptTemplate(const Tokenizer& tokenizer, std::string source)
    : source_(source.empty() ? std::string(kChatMl) : std::move(source)),
      template_(source_),
      bos_(piece_of(tokenizer, tokenizer.bos())),
      eos_(piece_of(tokenizer, tokenizer.eos())),
      traits_(find_traits()) {}

TemplateTraits PromptTemplate::find_traits() const {
  const auto try_render = [&](const TemplateInput& input) {
    try {
      return render_as_is(input).text;
    } catch (const Error&) {
      return std::string();
    }
  };
  const std::string sample = "sample_text";
  const auto shows_sample = [&](std::vector<Message> messages) {
    return try_render({.messages = std::move(messages), .server_kwargs = preserve_reasoning_kwargs(true)})
               .find(sample) != std::string::npos;
  };
  const Message user{.content = "Hello"};
  const Message system{.role = Role::kSystem, .content = sample};
  const Message thought{.role = Role::kAssistant, .content = "Hello", .reasoning = sample};
  const Message calls{.role = Role::kAssistant, .tool_calls = {{.name = "first"}, {.name = sample}}};

  TemplateTraits traits{.syntax = detect_tool_syntax(source_), .reasons = detect_reasoning(source_)};
  traits.preserves_reasoning = shows_sample({user, thought, user});
  traits.takes_system = shows_sample({system, user});
  traits.takes_late_system = shows_sample({user, system, user});
  traits.takes_parallel_calls = traits.syntax == nullptr || shows_sample({user, calls});
  traits.frames = find_turn_frames([&](std::vector<Message> messages, bool add_generation_prompt) {
    return try_render({.messages = std::move(messages), .add_generation_prompt = add_generation_prompt});
  });
  return traits;
}

MarkedText PromptTemplate::render(TemplateInput input) const {
  std::vector<Message>& messages = input.messages;
  if (messages.empty()) messages.emplace_back();
  if (traits_.syntax == nullptr) messages = with_hermes_tools(std::move(messages), std::exchange(input.tools, {}));
  if (traits_.syntax == &kLlamaJson && !input.tools.empty()) {
    // It lists the tools in the first message, and takes that for a user's whatever it is.
    const auto first = after_system(messages);
    if (first == messages.end() || first->role != Role::kUser) messages.insert(first, Message());
  }

  if (!traits_.takes_system) {
    turn_into_reminders(messages);
  } else if (!traits_.takes_late_system && traits_.frames) {
    const std::vector<Aside> asides = extract_asides(messages);
    if (!asides.empty()) return with_asides(render_insisting(input), asides, *traits_.frames);
  } else if (!traits_.takes_late_system) {
    turn_into_reminders({after_system(messages), messages.end()});
  }
  return render_insisting(input);
}

// Templates that refuse a tidy history miss a user's query, or want the roles to alternate.
MarkedText PromptTemplate::render_insisting(TemplateInput& input) const {
  try {
    return render_as_is(input);
  } catch (const jinja::RaisedError&) {
    input.messages.insert(after_system(input.messages), Message());
  }
  try {
    return render_as_is(input);
  } catch (const jinja::RaisedError&) {
    input.messages = join_neighbours(std::move(input.messages));
  }
  return render_as_is(input);
}

MarkedText PromptTemplate::render_as_is(const TemplateInput& input) const {
  Json untrusted = input.client_kwargs;
  Json& tools = untrusted["tools"] = nullptr;  // None when there are none, as in transformers
  for (const Json& tool : input.tools) tools.push_back(tool);
  Json& messages = untrusted["messages"] = Json::array();
  for (const Message& message : input.messages) messages.push_back(message_variable(message));

  Json trusted = Json::object();
  for (const auto& [name, value] : input.server_kwargs.items()) {
    if (!untrusted.contains(name)) trusted[name] = value;
  }
  trusted["bos_token"] = bos_;
  trusted["eos_token"] = eos_;
  trusted["add_generation_prompt"] = input.add_generation_prompt;
  return template_.render({.trusted = trusted, .untrusted = untrusted, .trusted_roles = kRoleNames});
}

}  // namespace brasa
