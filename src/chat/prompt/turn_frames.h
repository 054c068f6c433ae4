#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/marked_text.h"
#include "chat/conversation.h"

namespace brasa {

// The text that a template puts around turns. Only its own bytes are searched for it, so no client can fake a turn.
struct TurnFrames {
  std::string system_open;
  std::string user_open;       // "<|im_start|>user\n"
  std::string assistant_open;  // without a think tag
  std::string close;           // "<|im_end|>\n"
};

// Renders a few sample histories. `render` returns no text for one that the template refuses. There are no frames
// unless each turn is a header that names its role, its text, and an end that all roles share.
std::optional<TurnFrames> find_turn_frames(
    const std::function<std::string(std::vector<Message>, bool add_generation_prompt)>& render);

// The assistant's turns, each from its header up to its close. The generation prompt is one that runs to the end.
std::vector<MarkedText::Span> find_replies(const MarkedText& prompt, const TurnFrames& frames);

// A system message in mid-conversation, which the template would refuse or drop.
struct Aside {
  std::string text;
  size_t replies_before = 0;
  size_t users_after = 0;  // messages between it and the next reply
};

// Takes them out of a tidy history.
std::vector<Aside> extract_asides(std::vector<Message>& messages);

// Gives each a system turn in its place. Unlike a user's turn, that leaves all the text before it as it was.
MarkedText with_asides(const MarkedText& prompt, std::span<const Aside> asides, const TurnFrames& frames);

}  // namespace brasa
