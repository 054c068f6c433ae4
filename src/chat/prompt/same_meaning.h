#pragma once

#include <span>

#include "chat/conversation.h"

namespace brasa {

// Whether an assistant's message that a client sent back is the one that was generated, but for what clients do to
// them in passing:
//  - white space around the text and the reasoning;
//  - the order of keys, and the spelling of numbers;
//  - arguments added with their schema's default, or with null;
//  - in a string argument, spaces cut from the ends of lines, or a leading "cd FOLDER && " removed (Claude Code).
bool same_meaning(const Message& generated, const Message& returned, std::span<const Json> tools);

}  // namespace brasa
