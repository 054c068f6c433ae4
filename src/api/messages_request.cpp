#include "api/messages_request.h"

#include <algorithm>
#include <utility>

#include "api/conversation_fields.h"

namespace brasa {
namespace {

// Only Anthropic's servers can read these. They stay in the history of a conversation that began there.
bool is_foreign(std::string_view type) {
  return type == "redacted_thinking" || type.ends_with("_tool_use") || type.ends_with("_tool_result");
}

void add_titled_text(Message& message, const Field& block, const Field& content) {
  if (const Field title = block["title"]) message.add_text(title.string());
  add_content(message, content);
}

void add_block(Message& message, const Field& block) {
  const std::string& type = block["type"].string();
  if (type == "tool_reference") {
    message.tool_references.push_back(block["tool_name"].string());
  } else if (type == "tool_addition" && block["tool"]["type"].json() == "tool_reference") {
    message.tool_references.push_back(block["tool"]["name"].string());
  } else if (type == "search_result") {
    add_titled_text(message, block, block["content"]);
  } else if (type == "document" && block["source"]["type"].json() == "text") {
    add_titled_text(message, block, block["source"]["data"]);
  } else if (type == "document" && block["source"]["type"].json() == "content") {
    add_titled_text(message, block, block["source"]["content"]);
  } else if (!is_foreign(type)) {
    add_content_part(message, block);
  }
}

void add_assistant_block(Message& message, const Field& block) {
  const std::string& type = block["type"].string();
  if (type == "text") {
    add_answer(message, block["text"].string());
  } else if (type == "thinking") {
    const std::string& text = block["thinking"].string();
    add_reasoning(message, text.empty() ? unpack_reasoning(block["signature"].optional_string().value_or("")) : text);
  } else if (type == "tool_use") {
    message.tool_calls.push_back(
        {.id = block["id"].string(), .name = block["name"].string(), .arguments = read_arguments(block["input"])});
  } else {
    add_block(message, block);
  }
}

Message read_result(const Field& block) {
  Message result{
      .role = Role::kTool, .tool_call_id = block["tool_use_id"].string(), .is_error = block["is_error"].boolean(false)};
  add_content(result, block["content"], add_block);
  return result;
}

// A user's turn becomes its tools' results, and then a message with whatever else it holds.
void add_turn(std::vector<Message>& messages, const Field& turn) {
  const Field role = turn["role"];
  if (role.string() == "tool") role.fail("must be user, assistant or system");
  Message message{.role = read_role(role)};
  const size_t earlier = messages.size();
  add_content(message, turn["content"], [&](Message& to, const Field& block) {
    if (to.role == Role::kAssistant) {
      add_assistant_block(to, block);
    } else if (block["type"].string() == "tool_result") {
      messages.push_back(read_result(block));
    } else {
      add_block(to, block);
    }
  });
  if (messages.size() == earlier || !message.content.empty() || !message.tool_references.empty()) {
    messages.push_back(std::move(message));
  }
}

void read_tools(const Field& field, Conversation& conversation) {
  const std::vector<Field> tools = field.items();
  const auto type_of = [](const Field& tool) { return tool["type"].optional_string().value_or("custom"); };
  // Brasa runs no search of its own, so the tools that wait for one would never be loaded.
  const bool can_defer =
      std::ranges::none_of(tools, [&](const Field& tool) { return type_of(tool).starts_with("tool_search_tool"); });
  for (const Field& tool : tools) {
    if (type_of(tool) != "custom") continue;  // Anthropic's own, which come without a schema
    const bool is_deferred = tool["defer_loading"].boolean(false) && can_defer;
    (is_deferred ? conversation.deferred_tools : conversation.tools)
        .push_back(function_tool(read_tool_name(tool["name"]), tool["description"].optional_string().value_or(""),
                                 tool["input_schema"].object()));
  }
}

void read_tool_choice(const Field& choice, Conversation& conversation) {
  using Mode = ToolChoice::Mode;
  if (!choice) return;
  const std::string& type = choice["type"].string();
  if (type == "tool") {
    conversation.tool_choice = {.mode = Mode::kNamed, .name = choice["name"].string()};
  } else if (type == "any" || type == "none") {
    conversation.tool_choice.mode = type == "any" ? Mode::kRequired : Mode::kNone;
  } else if (type != "auto") {
    choice["type"].fail("must be auto, any, tool or none");
  }
  conversation.parallel_tool_calls = !choice["disable_parallel_tool_use"].boolean(false);
  check_tool_choice(conversation, choice);
}

// The other types, such as `adaptive`, leave the choice to the server.
ReasoningOptions read_thinking(const Field& thinking) {
  ReasoningOptions options{.format = ReasoningFormat::kSeparate};
  if (!thinking) return options;
  const std::string& type = thinking["type"].string();
  if (type == "enabled" || type == "disabled") options.enabled = type == "enabled";
  if (const Field budget = thinking["budget_tokens"]; budget && type == "enabled") options.budget = budget.integer(0);
  return options;
}

}  // namespace

ChatRequest read_messages_request(const Field& body, const std::string& scope) {
  refuse_unsupported(body["mcp_servers"]);
  Conversation conversation{.reasoning = read_thinking(body["thinking"])};
  read_tools(body["tools"], conversation);
  read_tool_choice(body["tool_choice"], conversation);

  Message system{.role = Role::kSystem};
  add_content(system, body["system"]);
  if (!system.content.empty()) conversation.messages.push_back(std::move(system));
  const Field messages = body["messages"];
  if (messages.items().empty()) messages.fail("must hold at least one message");
  for (const Field& turn : messages.items()) add_turn(conversation.messages, turn);

  const Field format = body["output_config"]["format"];
  return {std::move(conversation), body, messages, format ? format : body["output_format"], scope};
}

}  // namespace brasa
