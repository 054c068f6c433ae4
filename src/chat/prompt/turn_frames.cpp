#include "chat/prompt/turn_frames.h"

#include <algorithm>
#include <utility>

#include "chat/prompt/marks.h"
#include "chat/reply/tool_syntax.h"

namespace brasa {
namespace {

constexpr std::string_view kQuestion = "A first sample question";
constexpr std::string_view kAnswer = "A sample answer";
constexpr std::string_view kNextQuestion = "A second sample question";

std::optional<std::string_view> between(std::string_view text, std::string_view before, std::string_view after) {
  const size_t found = text.find(before);
  const size_t end = text.find(after, found);
  if (end == std::string_view::npos) return std::nullopt;
  return text.substr(found + before.size(), end - found - before.size());
}

// Where the template's own bytes spell `part`, ascending.
std::vector<size_t> find_trusted(const MarkedText& prompt, std::string_view part) {
  std::vector<size_t> places;
  const auto search = [&](size_t begin, size_t end) {
    const std::string_view text = std::string_view(prompt.text).substr(0, end);
    for (size_t at = text.find(part, begin); at != std::string_view::npos; at = text.find(part, at + part.size())) {
      places.push_back(at);
    }
  };
  size_t begin = 0;
  for (const MarkedText::Span& span : prompt.untrusted) search(std::exchange(begin, span.end), span.begin);
  search(begin, prompt.text.size());
  return places;
}

}  // namespace

std::optional<TurnFrames> find_turn_frames(const std::function<std::string(std::vector<Message>, bool)>& render) {
  const Message question{.content = std::string(kQuestion)};
  const Message answer{.role = Role::kAssistant, .content = std::string(kAnswer)};
  const std::string alone = render({question}, false);
  const size_t question_at = alone.find(kQuestion);
  if (question_at == std::string::npos) return std::nullopt;
  const std::string close = alone.substr(question_at + kQuestion.size());

  const std::string exchange = render({question, answer, {.content = std::string(kNextQuestion)}}, false);
  const auto before_answer = between(exchange, std::string(kQuestion) + close, kAnswer);
  const auto user_open = between(exchange, std::string(kAnswer) + close, kNextQuestion);
  if (close.empty() || !before_answer || !user_open) return std::nullopt;

  TurnFrames frames{.system_open = std::string(*user_open),
                    .user_open = std::string(*user_open),
                    .assistant_open = std::string(before_answer->substr(0, before_answer->find(kThinkOpen))),
                    .close = close};
  const std::string_view user = kRoleNames[static_cast<size_t>(Role::kUser)];
  const size_t role_at = frames.system_open.find(user);
  const bool asks_in_frame = render({question}, true).starts_with(alone + frames.assistant_open);
  if (role_at == std::string::npos || frames.assistant_open.empty() || !asks_in_frame) return std::nullopt;
  frames.system_open.replace(role_at, user.size(), kRoleNames[static_cast<size_t>(Role::kSystem)]);
  return frames;
}

std::vector<MarkedText::Span> find_replies(const MarkedText& prompt, const TurnFrames& frames) {
  const std::vector<size_t> closes = find_trusted(prompt, frames.close);
  std::vector<MarkedText::Span> replies;
  for (const size_t begin : find_trusted(prompt, frames.assistant_open)) {
    if (!replies.empty() && begin < replies.back().end) continue;
    const auto close = std::ranges::lower_bound(closes, begin + frames.assistant_open.size());
    replies.push_back({.begin = begin, .end = close == closes.end() ? prompt.text.size() : *close});
  }
  return replies;
}

std::vector<Aside> extract_asides(std::vector<Message>& messages) {
  std::vector<Aside> asides;
  std::vector<Message> others;
  size_t replies = 0;
  size_t users = 0;   // since the last reply
  size_t placed = 0;  // asides before the last reply; the others' `users_after` holds the users before them
  const auto place = [&] {
    for (; placed < asides.size(); ++placed) asides[placed].users_after = users - asides[placed].users_after;
    users = 0;
  };
  for (Message& message : messages) {
    if (message.role == Role::kSystem && !others.empty()) {
      asides.push_back({.text = std::move(message.content), .replies_before = replies, .users_after = users});
      continue;
    }
    if (message.role == Role::kUser) ++users;
    if (message.role == Role::kAssistant) {
      place();
      ++replies;
    }
    others.push_back(std::move(message));
  }
  place();
  messages = std::move(others);
  return asides;
}

MarkedText with_asides(const MarkedText& prompt, std::span<const Aside> asides, const TurnFrames& frames) {
  const std::vector<MarkedText::Span> replies = find_replies(prompt, frames);
  const std::vector<size_t> users = find_trusted(prompt, frames.user_open);
  MarkedText result;
  size_t done = 0;
  for (const Aside& aside : asides) {
    size_t place = aside.replies_before < replies.size() ? replies[aside.replies_before].begin : prompt.text.size();
    const auto users_before = static_cast<size_t>(std::ranges::lower_bound(users, place) - users.begin());
    if (aside.users_after > 0 && aside.users_after <= users_before) place = users[users_before - aside.users_after];
    place = std::max(place, done);
    append_part(result, prompt, {.begin = std::exchange(done, place), .end = place});
    result.text += frames.system_open;
    append_untrusted(result, aside.text);
    result.text += frames.close;
  }
  append_part(result, prompt, {.begin = done, .end = prompt.text.size()});
  return result;
}

}  // namespace brasa
