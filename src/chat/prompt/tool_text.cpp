#include "chat/prompt/tool_text.h"

#include <format>
#include <map>
#include <string>
#include <utility>

#include "chat/prompt/history.h"
#include "chat/reply/tool_syntax.h"
#include "jinja/template.h"

namespace brasa {
namespace {

// Spaced as templates print it, which is how models have seen it.
std::string spaced_json(const Json& value) {
  static const jinja::Template kPrinter("{{ value | tojson }}");
  return kPrinter.render({.trusted = {{"value", value}}, .untrusted = nullptr}).text;
}

std::string tool_list(std::span<const Json> tools) {
  std::string text = "<tools>\n";
  for (const Json& tool : tools) text += spaced_json(tool) + '\n';
  return text + "</tools>";
}

std::string hermes_call(std::string_view name, std::string_view arguments) {
  return std::format("{}\n{{\"name\": {}, \"{}\": {}}}\n{}", kHermesJson.wrapper_open, name, kHermesJson.arguments_key,
                     arguments, kHermesJson.wrapper_close);
}

// Qwen's wording, which is the commonest in training data.
std::string hermes_instructions(std::span<const Json> tools) {
  return std::format(
      "# Tools\n\nYou may call one or more functions to assist with the user query.\n\n"
      "You are provided with function signatures within <tools></tools> XML tags:\n{}\n\n"
      "For each function call, return a json object with function name and arguments within <tool_call></tool_call> "
      "XML tags:\n{}",
      tool_list(tools), hermes_call("<function-name>", "<args-json-object>"));
}

}  // namespace

std::string_view tool_name(const Json& tool) {
  static const Json::json_pointer kName("/function/name");
  return tool.contains(kName) && tool[kName].is_string() ? tool[kName].get_ref<const std::string&>()
                                                         : std::string_view();
}

void describe_deferred_tools(Conversation& conversation) {
  std::vector<Json>& deferred = conversation.deferred_tools;
  if (conversation.tools.empty()) conversation.tools.swap(deferred);
  std::map<std::string_view, size_t> undescribed;
  for (size_t i = 0; i < deferred.size(); ++i) undescribed.emplace(tool_name(deferred[i]), i);

  for (Message& message : conversation.messages) {
    std::vector<Json> loaded;
    for (const std::string& name : message.tool_references) {
      message.add_text(std::format("The tool {} is loaded.", name));
      if (const auto tool = undescribed.extract(name)) loaded.push_back(deferred[tool.mapped()]);
    }
    if (!loaded.empty()) message.add_text(tool_list(loaded));
  }

  if (conversation.tool_choice.mode != ToolChoice::Mode::kNamed) return;
  if (const auto chosen = undescribed.extract(conversation.tool_choice.name)) {
    conversation.tools.push_back(std::move(deferred[chosen.mapped()]));
    deferred.erase(deferred.begin() + chosen.mapped());
  }
}

std::vector<Message> with_hermes_tools(std::vector<Message> messages, std::span<const Json> tools) {
  if (!tools.empty()) {
    if (messages.empty() || messages.front().role != Role::kSystem) {
      messages.insert(messages.begin(), {.role = Role::kSystem});
    }
    append_paragraph(messages.front().content, hermes_instructions(tools));
  }
  std::vector<Message> plain;
  Role previous = Role::kSystem;
  for (Message& message : messages) {
    for (const ToolCall& call : std::exchange(message.tool_calls, {})) {
      message.add_text(hermes_call(spaced_json(call.name), spaced_json(call.arguments)));
    }
    const bool follows_result = std::exchange(previous, message.role) == Role::kTool;
    if (message.role != Role::kTool) {
      plain.push_back(std::move(message));
    } else if (follows_result) {
      plain.back().add_text(as_user_message(message).content);
    } else {
      plain.push_back(as_user_message(message));
    }
  }
  return plain;
}

}  // namespace brasa
