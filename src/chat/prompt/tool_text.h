#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "chat/conversation.h"

// Tools that the template does not print are written into the messages.
namespace brasa {

// Empty if the tool has none.
std::string_view tool_name(const Json& tool);

// Describes each deferred tool in the first message that refers to it, so that loading one leaves the prefix alone.
// Those that the model could not otherwise use join `tools`: one that must be called, and all if no other is there.
void describe_deferred_tools(Conversation& conversation);

// For a template without a tool syntax: the tools go into the system message, calls into their assistant's text and
// results into users' messages, all in the Hermes format. The history must be tidy.
std::vector<Message> with_hermes_tools(std::vector<Message> messages, std::span<const Json> tools);

}  // namespace brasa
