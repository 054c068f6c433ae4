#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace brasa {

enum class Role { kSystem, kUser, kAssistant, kTool };

// In the order of Role.
inline constexpr std::array<std::string_view, 4> kRoleNames = {"system", "user", "assistant", "tool"};

struct ToolCall {
  std::string id;
  std::string name;
  Json arguments = Json::object();
};

struct Message {
  Role role = Role::kUser;
  std::string content;
  std::optional<std::string> name;
  std::optional<std::string> reasoning;     // of an assistant
  std::vector<ToolCall> tool_calls;         // of an assistant
  std::optional<std::string> tool_call_id;  // of a tool's result
};

// What every chat dialect's request becomes. All of it is a client's text.
struct Conversation {
  std::vector<Message> messages;
  std::vector<Json> tools;  // each {"type": "function", "function": {"name", ...}}, which is what templates expect
  Json template_kwargs = Json::object();
  bool add_generation_prompt = true;
};

}  // namespace brasa
