#include "chat/event_stream.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace brasa {
namespace {

size_t count_characters(std::string_view text) {
  return std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

EventStream::EventStream(Tokenizer tokenizer, std::span<const std::string> stop_strings, Sink sink)
    : tokenizer_(std::move(tokenizer)), sink_(std::move(sink)), stop_filter_(stop_strings) {}

void EventStream::on_progress(const Usage& usage) { sink_(ProgressEvent{usage}); }

bool EventStream::on_token(const Sample& sample, const Usage& usage) {
  waiting_.push_back({sample, decoded_characters_});
  if (tokenizer_.is_end_token(sample.token) || tokenizer_.type(sample.token) == TokenType::kControl) return true;

  const std::string text = decoder_.push(tokenizer_.piece(sample.token));
  decoded_characters_ += count_characters(text);
  return emit(stop_filter_.push(text), usage) && !stop_filter_.match();
}

void EventStream::on_finish(const Outcome& outcome) {
  const std::string rest = stop_filter_.push(decoder_.finish());
  emit(rest + stop_filter_.finish(), outcome.usage);

  FinishEvent finish{.outcome = outcome, .hidden_tokens = std::move(waiting_)};
  if (const std::optional<std::string>& match = stop_filter_.match()) {
    finish.outcome.reason = FinishReason::kStopped;
    finish.stop_string = *match;
  }
  sink_(std::move(finish));
}

bool EventStream::emit(std::string text, const Usage& usage) {
  if (text.empty()) return true;
  emitted_characters_ += count_characters(text);
  const auto later = std::ranges::lower_bound(waiting_, emitted_characters_, {}, &OutputToken::offset);
  std::vector<OutputToken> tokens(std::make_move_iterator(waiting_.begin()), std::make_move_iterator(later));
  waiting_.erase(waiting_.begin(), later);
  return sink_(TextEvent{.text = std::move(text), .tokens = std::move(tokens), .usage = usage});
}

}  // namespace brasa
