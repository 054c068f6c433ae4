#include "chat/prompt/prompt_encoder.h"

#include <algorithm>
#include <format>
#include <utility>

#include "chat/prompt/marks.h"
#include "chat/prompt/same_meaning.h"
#include "chat/reply/tool_syntax.h"

namespace brasa {
namespace {

constexpr size_t kShortestSavedPrompt = 1024;  // tokens; the disk cache keeps no shorter one
constexpr std::string_view kSpaces = " \r\n";

enum class ThinkBlock { kAbsent, kEmpty, kFull };

// `turn` starts with its header.
ThinkBlock think_block(std::string_view turn, const TurnFrames& frames) {
  const auto skip = [&](size_t size) {
    turn.remove_prefix(std::min(turn.find_first_not_of(kSpaces, size), turn.size()));
  };
  skip(frames.assistant_open.size());
  if (!turn.starts_with(kThinkOpen)) return ThinkBlock::kAbsent;
  skip(kThinkOpen.size());
  return turn.starts_with(kThinkClose) ? ThinkBlock::kEmpty : ThinkBlock::kFull;
}

// A text gives the same tokens whole and in parts if each cut is before an added token.
bool starts_with_added_token(std::string_view text, const Tokenizer& tokenizer) {
  const std::vector<Token> tokens = tokenizer.encode(text, true);
  return !tokens.empty() && tokenizer.type(tokens.front()) != TokenType::kNormal;
}

bool same_ids(const Message& one, const Message& other) {
  return std::ranges::equal(one.tool_calls, other.tool_calls, {}, &ToolCall::id, &ToolCall::id);
}

}  // namespace

EncodedPrompt encode_prompt(const RenderedPrompt& prompt, const Tokenizer& tokenizer, TurnMemory& memory,
                            const std::string& scope) {
  const auto encode_whole = [&] { return EncodedPrompt{.tokens = tokenizer.encode(prompt.text)}; };
  if (!prompt.frames) return encode_whole();
  const TurnFrames& frames = *prompt.frames;
  const std::vector<MarkedText::Span> turns = find_replies(prompt.text, frames);
  if (turns.size() != prompt.replies.size() + 1 || !starts_with_added_token(frames.assistant_open, tokenizer) ||
      !starts_with_added_token(frames.close, tokenizer)) {
    return encode_whole();
  }

  const auto encode = [&](MarkedText::Span span) {
    MarkedText part;
    append_part(part, prompt.text, span);
    return tokenizer.encode(part);
  };
  const auto rendered_block = [&](MarkedText::Span turn) {
    return think_block(std::string_view(prompt.text.text).substr(turn.begin, turn.end - turn.begin), frames);
  };
  // Reasoning that the template has dropped stays out. The empty block that turns it off may stay while it is off.
  const bool reasoning_is_off = rendered_block(turns.back()) == ThinkBlock::kEmpty;
  const auto stands_for = [&](const GeneratedTurn& generated, size_t turn) {
    if (!same_meaning(generated.message, prompt.replies[turn], prompt.tools)) return false;
    const ThinkBlock block = think_block(tokenizer.decode(generated.tokens), frames);
    return block == rendered_block(turns[turn]) || (block == ThinkBlock::kEmpty && reasoning_is_off);
  };

  std::vector<Token> tokens;
  PrefixKey context = PrefixKey::root(std::format("{} {}", tokenizer.size(), frames.assistant_open));
  const auto append = [&](std::span<const Token> part) {
    tokens.insert(tokens.end(), part.begin(), part.end());
    context = context.extended(part);
  };
  size_t done = 0;
  for (size_t turn = 0; turn < prompt.replies.size(); ++turn) {
    append(encode({.begin = std::exchange(done, turns[turn].end), .end = turns[turn].begin}));
    TurnMemory::Turn best;
    for (const TurnMemory::Turn& candidate : memory.recall(scope, context)) {
      const bool better = !best || same_ids(candidate->message, prompt.replies[turn]);
      if (!better || !stands_for(*candidate, turn)) continue;
      best = candidate;
      if (same_ids(best->message, prompt.replies[turn])) break;
    }
    append(best ? best->tokens : encode(turns[turn]));
  }
  append(encode({.begin = done, .end = turns.back().begin}));

  GeneratedTurn next{.context = context,
                     .tokens = encode({.begin = turns.back().begin, .end = prompt.text.text.size()})};
  append(next.tokens);
  next.worth_saving = tokens.size() >= kShortestSavedPrompt;
  return {.tokens = std::move(tokens), .next_turn = std::move(next)};
}

}  // namespace brasa
