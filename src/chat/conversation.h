#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace brasa {

// A developer's message is a system message. Either may come anywhere in a conversation.
enum class Role { kSystem, kUser, kAssistant, kTool };

// In the order of Role.
inline constexpr std::array<std::string_view, 4> kRoleNames = {"system", "user", "assistant", "tool"};

struct ToolCall {
  std::string id;
  std::string name;
  Json arguments = Json::object();  // always an object; a call that was cut off has {"invalid_json": its text}
};

struct Message {
  // These two add a part to the content, on a line of its own.
  void add_text(std::string_view text);
  // For what a text model cannot read; `kind` is "image", "audio" or "file". A note takes its place, and Chat refuses
  // the conversation if this is what the user has just asked about.
  void add_attachment(std::string_view kind);

  Role role = Role::kUser;
  std::string content;
  std::optional<std::string> name;
  std::optional<std::string> reasoning;      // of an assistant
  std::vector<ToolCall> tool_calls;          // of an assistant
  std::optional<std::string> tool_call_id;   // of a tool's result
  bool is_error = false;                     // of a tool's result
  std::vector<std::string> tool_references;  // names of deferred tools that this message loads
  std::string attachment;                    // the kind of the first one, if any
};

struct ToolChoice {
  enum class Mode { kAuto, kNone, kRequired, kNamed };

  Mode mode = Mode::kAuto;
  std::string name;  // with kNamed
};

// What the answer's text must be.
struct ResponseFormat {
  enum class Kind { kText, kJsonSchema, kGrammar };

  Kind kind = Kind::kText;
  Json schema;          // with kJsonSchema; {"type": "object"} asks for any object
  std::string grammar;  // with kGrammar: GBNF
};

enum class ReasoningFormat {
  kSeparate,  // reasoning has events of its own
  kInline,    // it stays in the text, with its tags
  kBoth,      // llama-server's deepseek-legacy
};

// What is absent takes the server's value, and then the template's.
struct ReasoningOptions {
  std::optional<bool> enabled;
  std::optional<int> budget;                  // tokens; 0 turns reasoning off, and a negative one is no limit
  std::optional<std::string> budget_message;  // ends reasoning that has used up its budget
  std::optional<ReasoningFormat> format;
};

// What every chat dialect's request becomes. All of it is a client's text. Adapters hand the history over as it came:
// Chat repairs its order and roles, and drops Claude Code's billing stamp.
struct Conversation {
  std::vector<Message> messages;
  // Each is {"type": "function", "function": {"name", "description", "parameters"}}, which is what templates expect.
  // They stay in the prompt under ToolChoice::Mode::kNone, so that its prefix does not change.
  std::vector<Json> tools;
  // The same, for those with `defer_loading`. One is described only where a message refers to it.
  std::vector<Json> deferred_tools;
  ToolChoice tool_choice;
  bool parallel_tool_calls = true;
  ResponseFormat response_format;
  ReasoningOptions reasoning;

  Json template_kwargs = Json::object();
  bool add_generation_prompt = true;
  std::optional<bool> continue_final_message;  // when absent, Chat decides

  std::string cache_scope;  // the API key: nothing is shared between scopes
};

}  // namespace brasa
