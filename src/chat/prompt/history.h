#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "chat/conversation.h"

// Clients send histories that templates refuse or misread. These repairs are local, so that a history which has only
// grown keeps its prefix.
namespace brasa {

// What every template needs:
//  - the opening system messages are one, without Claude Code's billing stamp;
//  - results directly follow their calls, in the calls' order, and one without a call is a user's message;
//  - a failed call's result says so.
std::vector<Message> tidy_history(std::vector<Message> messages);

// Throws an Error if the user has just asked about an attachment. Earlier ones, and those of tools, stay notes.
void refuse_new_attachment(const std::vector<Message>& messages);

// Moves a think block at the start of an assistant's content to its reasoning.
void separate_reasoning(Message& message);

// Gives each call an assistant's message of its own, without text, which its result follows. The history must be tidy.
std::vector<Message> one_call_a_turn(std::vector<Message> messages);

// Joins neighbours of one role, except tools' results.
std::vector<Message> join_neighbours(std::vector<Message> messages);

// Adds a paragraph to a text. Either may be empty.
void append_paragraph(std::string& text, std::string_view paragraph);

// A tool's result as a user would hand it over.
Message as_user_message(const Message& result);

}  // namespace brasa
