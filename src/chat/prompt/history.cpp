#include "chat/prompt/history.h"

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <format>
#include <iterator>
#include <map>
#include <optional>
#include <ranges>
#include <span>
#include <utility>

#include "base/error.h"
#include "chat/reply/tool_syntax.h"

namespace brasa {
namespace {

// Its line differs from task to task, and would part every prompt from the others at the first tokens.
constexpr std::string_view kBillingStamp = "x-anthropic-billing-header:";
constexpr std::string_view kMissingResult = "[no result]";
constexpr size_t kErrorLabelReach = 32;  // bytes at a result's start in which a client's own label is looked for

void drop_billing_stamp(std::string& text) {
  if (boost::istarts_with(text, kBillingStamp)) text.erase(0, text.find_first_not_of("\r\n", text.find('\n')));
}

void label_error(std::string& result) {
  if (!boost::icontains(std::string_view(result).substr(0, kErrorLabelReach), "error")) result.insert(0, "Error: ");
}

void join(Message& first, Message second) {
  append_paragraph(first.content, second.content);
  if (second.reasoning)
    append_paragraph(first.reasoning ? *first.reasoning : first.reasoning.emplace(), *second.reasoning);
  std::ranges::move(second.tool_calls, std::back_inserter(first.tool_calls));
}

// Templates print no ids, so a result's place is all that ties it to its call.
std::vector<Message> in_call_order(std::span<const ToolCall> calls, std::vector<Message> results) {
  std::multimap<std::string_view, size_t> unanswered;
  for (size_t i = 0; i < calls.size(); ++i) unanswered.emplace(calls[i].id, i);
  std::vector<std::optional<Message>> places(calls.size());
  std::vector<Message> unclaimed;
  for (Message& result : results) {
    const std::string id = result.tool_call_id.value_or("");
    if (const auto call = unanswered.lower_bound(id); call != unanswered.end() && call->first == id) {
      places[call->second] = std::move(result);
      unanswered.erase(call);
    } else {
      unclaimed.push_back(std::move(result));
    }
  }

  std::vector<Message> ordered;
  auto spare = unclaimed.begin();
  size_t answered = 0;
  for (size_t i = 0; i < calls.size(); ++i) {
    if (!places[i] && spare != unclaimed.end()) places[i] = std::move(*spare++);
    if (places[i]) answered = i + 1;
    ordered.push_back(std::move(places[i]).value_or(
        Message{.role = Role::kTool, .content = std::string(kMissingResult), .tool_call_id = calls[i].id}));
  }
  ordered.resize(answered);
  std::move(spare, unclaimed.end(), std::back_inserter(ordered));
  return ordered;
}

}  // namespace

std::vector<Message> tidy_history(std::vector<Message> messages) {
  std::vector<Message> tidy;
  auto next = messages.begin();
  const auto next_is = [&](Role role) { return next != messages.end() && next->role == role; };
  for (; next_is(Role::kSystem); ++next) {
    const bool had_text = !next->content.empty();
    drop_billing_stamp(next->content);
    if (had_text && next->content.empty()) continue;
    tidy.empty() ? tidy.push_back(std::move(*next)) : join(tidy.front(), std::move(*next));
  }
  for (Message& message : std::span(next, messages.end())) {
    if (message.is_error) label_error(message.content);
  }

  while (next != messages.end()) {
    Message message = std::move(*next++);
    if (message.role != Role::kAssistant || message.tool_calls.empty()) {
      tidy.push_back(message.role == Role::kTool ? as_user_message(message) : std::move(message));
      continue;
    }
    while (next_is(Role::kAssistant)) join(message, std::move(*next++));
    std::vector<Message> results;
    std::vector<Message> others;
    for (; next != messages.end() && !next_is(Role::kAssistant); ++next) {
      (next_is(Role::kTool) ? results : others).push_back(std::move(*next));
    }
    results = in_call_order(message.tool_calls, std::move(results));
    tidy.push_back(std::move(message));
    std::ranges::move(results, std::back_inserter(tidy));
    std::ranges::move(others, std::back_inserter(tidy));
  }
  return tidy;
}

void refuse_new_attachment(const std::vector<Message>& messages) {
  const Message* question = nullptr;
  for (const Message& message : std::views::reverse(messages)) {
    if (message.role == Role::kSystem) continue;
    // Some clients hand a tool's image over in a user's message after its result.
    if (message.role == Role::kTool) return;
    if (question != nullptr || message.role != Role::kUser) break;
    question = &message;
  }
  if (question == nullptr || question->attachment.empty()) return;
  // On Anthropic's words for an image and for a PDF, Claude Code takes it out of its history. Otherwise it would add
  // the user's next text to the refused message, for ever.
  const std::string& kind = question->attachment;
  throw Error("Could not process {}: {} input is not supported, as this model reads only text",
              kind == "file" ? "PDF or other file" : kind, kind);
}

void separate_reasoning(Message& message) {
  if (message.role != Role::kAssistant) return;
  const size_t open = message.content.find_first_not_of(" \r\n");
  if (open == std::string::npos || !std::string_view(message.content).substr(open).starts_with(kThinkOpen)) return;
  const size_t begin = open + kThinkOpen.size();
  const size_t close = message.content.find(kThinkClose, begin);
  if (!message.reasoning) message.reasoning = boost::trim_copy(message.content.substr(begin, close - begin));
  message.content.erase(
      0, close == std::string::npos ? close : message.content.find_first_not_of("\r\n", close + kThinkClose.size()));
}

std::vector<Message> one_call_a_turn(std::vector<Message> messages) {
  std::vector<Message> turns;
  for (auto next = messages.begin(); next != messages.end();) {
    std::vector<ToolCall> calls = std::exchange(next->tool_calls, {});
    turns.push_back(std::move(*next++));
    for (size_t i = 0; i < calls.size(); ++i) {
      if (i > 0 || !turns.back().content.empty()) turns.push_back({.role = Role::kAssistant});
      turns.back().tool_calls.push_back(std::move(calls[i]));
      if (next != messages.end() && next->role == Role::kTool) turns.push_back(std::move(*next++));
    }
  }
  return turns;
}

std::vector<Message> join_neighbours(std::vector<Message> messages) {
  std::vector<Message> joined;
  for (Message& message : messages) {
    const bool repeats_role = !joined.empty() && joined.back().role == message.role && message.role != Role::kTool;
    repeats_role ? join(joined.back(), std::move(message)) : joined.push_back(std::move(message));
  }
  return joined;
}

void append_paragraph(std::string& text, std::string_view paragraph) {
  if (!text.empty() && !paragraph.empty()) text += "\n\n";
  text += paragraph;
}

Message as_user_message(const Message& result) {
  return {.role = Role::kUser, .content = std::format("<tool_response>\n{}\n</tool_response>", result.content)};
}

}  // namespace brasa
