#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "api/field.h"
#include "chat/conversation.h"

// The pieces of a conversation that more than one API spells alike.
namespace brasa {

Role read_role(const Field& field);

// Adds a part that is text, an image, audio or a file, under any API's name for it.
void add_content_part(Message& message, const Field& part);
// Adds a string, or gives each of an array's parts to `add_part`.
void add_content(Message& message, const Field& content,
                 const std::function<void(Message&, const Field&)>& add_part = add_content_part);
// Adds to the reasoning of an assistant, on a line of its own.
void add_reasoning(Message& message, std::string_view text);
// Adds to the text of an assistant. Text that a call split in two joins as it was generated.
void add_answer(Message& message, std::string_view text);

// A call's arguments as an object. Text that is not one becomes {"invalid_json": text}.
Json parse_arguments(std::string_view text);
// The same, from an object or its text.
Json read_arguments(const Field& field);

const std::string& read_tool_name(const Field& name);
// An entry of Conversation::tools. Null parameters are none.
Json function_tool(std::string_view name, std::string_view description, const Json& parameters);

// OpenAI's `tool_choice`, for a conversation that has its tools. `name_of` gives the tool that an object names.
void read_openai_tool_choice(Conversation& conversation, const Field& choice,
                             const std::function<std::string(const Field&)>& name_of);
// Refuses a choice that the conversation's tools cannot meet.
void check_tool_choice(const Conversation& conversation, const Field& choice);

// From the name that a request or a flag gives it. Throws an Error for any other.
ReasoningFormat parse_reasoning_format(std::string_view value);

// Reasoning in the opaque form that a client is to send back unread. It is encoded, not encrypted.
std::string pack_reasoning(std::string_view text);
// Empty for anything else, such as another server's.
std::string unpack_reasoning(std::string_view packed);

}  // namespace brasa
