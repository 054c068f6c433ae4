#include "chat/event_stream.h"

#include <algorithm>
#include <cstdint>
#include <random>
#include <utility>

namespace brasa {
namespace {

size_t count_characters(std::string_view text) {
  return std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xC0) != 0x80; });
}

// Clients lose a call whose id they have seen before, in any turn, so it cannot be a counter or come from the seed.
std::string new_call_id() {
  constexpr std::string_view kAlphabet = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  std::random_device random;
  std::string id = "call_";
  for (int i = 0; i < 24; ++i) id += kAlphabet[random() % kAlphabet.size()];
  return id;
}

}  // namespace

EventStream::EventStream(Tokenizer tokenizer, std::span<const std::string> stop_strings, Sink sink)
    : EventStream(std::move(tokenizer), std::make_shared<ReplyFormat>(), stop_strings, std::move(sink)) {}

EventStream::EventStream(Tokenizer tokenizer, std::shared_ptr<const ReplyFormat> format,
                         std::span<const std::string> stop_strings, Sink sink, TurnObserver observer)
    : tokenizer_(std::move(tokenizer)),
      format_(std::move(format)),
      sink_(std::move(sink)),
      observer_(std::move(observer)),
      parser_(*format_),
      stop_filter_(stop_strings) {}

void EventStream::on_progress(const Usage& usage) { sink_(ProgressEvent{usage}); }

bool EventStream::on_token(const Sample& sample, const Usage& usage) {
  usage_ = usage;
  tokens_.push_back(sample.token);
  waiting_.push_back({.token = {.sample = sample, .offset = decoded_characters_}, .begin = decoded_bytes_});
  if (has_text(sample.token)) read(decoder_.push(tokenizer_.piece(sample.token)), Ending::kMoreToCome);
  return is_wanted_ && !stop_filter_.match();
}

void EventStream::on_finish(const Outcome& outcome) {
  usage_ = outcome.usage;
  read(decoder_.finish(), outcome.reason == FinishReason::kEndToken ? Ending::kEndOfTurn : Ending::kCutOff);
  send_answer(stop_filter_.finish());

  FinishEvent finish{.outcome = outcome, .hidden_tokens = take_tokens(SIZE_MAX)};
  if (const std::optional<std::string>& match = stop_filter_.match()) {
    finish.outcome.reason = FinishReason::kStopped;
    finish.stop_string = *match;
  }
  if (observer_ && finish.outcome.reason == FinishReason::kEndToken && !has_broken_call_) observer_(message_, tokens_);
  sink_(std::move(finish));
}

// Converters disagree on whether the tags are control tokens.
bool EventStream::has_text(Token token) const {
  if (tokenizer_.is_end_token(token)) return false;
  if (tokenizer_.type(token) != TokenType::kControl) return true;
  const std::string_view piece = tokenizer_.piece(token);
  if (piece == kThinkOpen || piece == kThinkClose) return format_->has_reasoning || format_->starts_in_reasoning;
  return format_->syntax && (piece == format_->syntax->wrapper_open || piece == format_->syntax->wrapper_close);
}

void EventStream::read(std::string_view text, Ending ending) {
  decoded_bytes_ += text.size();
  decoded_characters_ += count_characters(text);
  for (ReplyPart& part : parser_.push(text, ending)) {
    if (!stop_filter_.match()) pass_on(std::move(part));
  }
}

void EventStream::pass_on(ReplyPart part) {
  using enum ReplyPart::Kind;
  const int latest_call = static_cast<int>(message_.tool_calls.size()) - 1;
  switch (part.kind) {
    case kReasoning:
      if (format_->reasoning_format != ReasoningFormat::kInline) {
        if (!message_.reasoning) message_.reasoning.emplace();
        *message_.reasoning += part.text;
        send(ReasoningEvent{.text = part.text, .tokens = take_tokens(part.end), .usage = usage_});
      }
      [[fallthrough]];
    case kThinkMarkup:
      if (format_->reasoning_format != ReasoningFormat::kSeparate) send_text(std::move(part.text), part.end);
      break;
    case kText:
      answer_end_ = part.end;
      answer_unsent_ += part.text.size();
      send_answer(stop_filter_.push(part.text));
      break;
    case kCallStart:
      send_answer(stop_filter_.finish());
      message_.tool_calls.push_back({.id = new_call_id(), .name = part.text});
      arguments_.clear();
      send(CallStartEvent{.index = latest_call + 1, .id = message_.tool_calls.back().id, .name = std::move(part.text)});
      break;
    case kArguments:
      arguments_ += part.text;
      send(CallArgumentsEvent{
          .index = latest_call, .text = std::move(part.text), .tokens = take_tokens(part.end), .usage = usage_});
      break;
    case kCallEnd:
      if (observer_) message_.tool_calls.back().arguments = Json::parse(arguments_);
      send(CallEndEvent{.index = latest_call});
      break;
    case kCallBreak:
      has_broken_call_ = true;
      send(CallEndEvent{.index = latest_call, .complete = false});
      break;
  }
}

void EventStream::send_answer(std::string text) {
  if (text.empty()) return;
  answer_unsent_ -= text.size();
  send_text(std::move(text), answer_end_ - std::min(answer_unsent_, answer_end_));
}

void EventStream::send_text(std::string text, size_t end) {
  message_.content += text;
  send(TextEvent{.text = std::move(text), .tokens = take_tokens(end), .usage = usage_});
}

void EventStream::send(Event event) { is_wanted_ &= sink_(std::move(event)); }

// Those that begin before `end`.
std::vector<OutputToken> EventStream::take_tokens(size_t end) {
  std::vector<OutputToken> tokens;
  for (; !waiting_.empty() && waiting_.front().begin < end; waiting_.pop_front()) {
    tokens.push_back(std::move(waiting_.front().token));
  }
  return tokens;
}

}  // namespace brasa
