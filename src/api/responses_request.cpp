#include "api/responses_request.h"

#include <utility>

#include "api/conversation_fields.h"

namespace brasa {
namespace {

constexpr std::string_view kStateless = "is not supported: nothing is stored, so send the whole history in input";

// Builds messages from input items. An assistant's turn is spread over several.
class InputReader {
 public:
  InputReader(Conversation& conversation, ResponsesTools& tools) : conversation_(conversation), tools_(tools) {}

  // The types that are passed over are the calls of OpenAI's own tools, and settings for its own models.
  void read(const Field& item) {
    const std::string type = item["type"].optional_string().value_or("message");
    if (type == "message") {
      read_message(item);
    } else if (type == "agent_message") {
      add_content(add(Role::kUser), item["content"]);
    } else if (type == "reasoning") {
      read_reasoning(item);
    } else if (type == "function_call") {
      add_call(item, ResponsesTools::function_name(item), read_arguments(item["arguments"]));
    } else if (type == "custom_tool_call") {
      add_call(item, ResponsesTools::function_name(item), {{ResponsesTools::kCustomInput, item["input"].string()}});
    } else if (type == "tool_search_call") {
      add_call(item, std::string(ResponsesTools::kSearchName), read_arguments(item["arguments"]));
    } else if (type == "function_call_output" || type == "custom_tool_call_output") {
      add_content(add_result(item), item["output"]);
    } else if (type == "tool_search_output") {
      load_tools(add_result(item), item["tools"]);
    } else if (type == "additional_tools") {
      load_tools(add(Role::kSystem), item["tools"]);
    } else if (type == "item_reference" || type == "compaction") {
      item.fail(kStateless);
    }
  }

 private:
  Message& add(Role role) { return conversation_.messages.emplace_back(Message{.role = role}); }

  Message& assistant() {
    std::vector<Message>& messages = conversation_.messages;
    return !messages.empty() && messages.back().role == Role::kAssistant ? messages.back() : add(Role::kAssistant);
  }

  void read_message(const Field& item) {
    Message message{.role = read_role(item["role"])};
    add_content(message, item["content"]);
    if (message.role == Role::kAssistant) {
      add_answer(assistant(), message.content);
    } else {
      conversation_.messages.push_back(std::move(message));
    }
  }

  // Clients keep different ones of its three forms. The fullest wins.
  void read_reasoning(const Field& item) {
    const auto join = [](const Field& parts) {
      Message joined;
      for (const Field& part : parts.items()) joined.add_text(part["text"].string());
      return std::move(joined.content);
    };
    std::string text = join(item["content"]);
    if (text.empty()) text = unpack_reasoning(item["encrypted_content"].optional_string().value_or(""));
    if (text.empty()) text = join(item["summary"]);
    if (!text.empty()) add_reasoning(assistant(), text);
  }

  void add_call(const Field& item, std::string name, Json arguments) {
    assistant().tool_calls.push_back({.id = item["call_id"].optional_string().value_or(""),
                                      .name = std::move(name),
                                      .arguments = std::move(arguments)});
  }

  Message& add_result(const Field& item) {
    Message& result = add(Role::kTool);
    result.tool_call_id = item["call_id"].optional_string();
    return result;
  }

  void load_tools(Message& message, const Field& field) {
    for (ResponsesTools::Function& function : tools_.add(field)) {
      message.tool_references.push_back(std::move(function.name));
      if (!function.definition.is_null()) conversation_.deferred_tools.push_back(std::move(function.definition));
    }
  }

  Conversation& conversation_;
  ResponsesTools& tools_;
};

void read_tools(const Field& field, ResponsesTools& tools, Conversation& conversation) {
  std::vector<ResponsesTools::Function> functions = tools.add(field);
  // Brasa runs no search of its own, so without the client's a deferred tool would never be loaded.
  const bool can_defer = tools.find(std::string(ResponsesTools::kSearchName)).kind == ResponsesTools::Kind::kSearch;
  for (auto& [name, definition, is_deferred] : functions) {
    if (definition.is_null()) continue;
    (is_deferred && can_defer ? conversation.deferred_tools : conversation.tools).push_back(std::move(definition));
  }
}

}  // namespace

ChatRequest read_responses_request(const Field& body, ResponsesTools& tools, const std::string& scope) {
  for (const std::string_view name : {"previous_response_id", "conversation", "prompt"}) {
    if (const Field field = body[name]) field.fail(kStateless);
  }
  refuse_unsupported(body["background"], false);
  refuse_unsupported(body["top_logprobs"], 0);

  // After a broken stream Codex resends the items that were finished, and wants the next one.
  Conversation conversation{.parallel_tool_calls = body["parallel_tool_calls"].boolean(true),
                            .reasoning = {.format = ReasoningFormat::kSeparate},
                            .continue_final_message = false};
  if (body["reasoning"]["effort"].json() == "none") conversation.reasoning.enabled = false;
  read_tools(body["tools"], tools, conversation);

  if (const Field instructions = body["instructions"]; instructions && !instructions.string().empty()) {
    conversation.messages.push_back({.role = Role::kSystem, .content = instructions.string()});
  }
  const Field input = body["input"];
  if (input.json().is_string()) {
    conversation.messages.push_back({.role = Role::kUser, .content = input.string()});
  } else {
    InputReader reader(conversation, tools);
    for (const Field& item : input.items()) reader.read(item);
  }
  read_openai_tool_choice(conversation, body["tool_choice"], ResponsesTools::function_name);
  return {std::move(conversation), body, input, body["text"]["format"], scope};
}

}  // namespace brasa
