#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "chat/event.h"
#include "chat/reply/reply_format.h"
#include "chat/reply/reply_parser.h"
#include "chat/stop_filter.h"
#include "chat/text_decoder.h"
#include "engine/generation.h"
#include "tokenizer/tokenizer.h"

namespace brasa {

// Turns one generation's tokens into events: tokens to bytes, bytes to text, text to reasoning, an answer and calls.
// Stop strings count only in the answer. End tokens have no text, nor have control tokens that are not markup.
class EventStream final : public Listener {
 public:
  // Runs on the engine's thread, so it must not block. Returns whether to go on.
  using Sink = std::function<bool(Event)>;

  // Gets the message that the events add up to, and every generated token, the end token too. It runs just before the
  // FinishEvent, and only if the model ended its turn and no call was cut off.
  using TurnObserver = std::function<void(const Message&, std::span<const Token>)>;

  // For a plain completion.
  EventStream(Tokenizer tokenizer, std::span<const std::string> stop_strings, Sink sink);
  // The choices of one request share a format.
  EventStream(Tokenizer tokenizer, std::shared_ptr<const ReplyFormat> format, std::span<const std::string> stop_strings,
              Sink sink, TurnObserver observer = {});

  void on_progress(const Usage& usage) override;
  bool on_token(const Sample& sample, const Usage& usage) override;
  void on_finish(const Outcome& outcome) override;

 private:
  struct WaitingToken {
    OutputToken token;
    size_t begin = 0;  // bytes of output before it
  };

  bool has_text(Token token) const;
  void read(std::string_view text, Ending ending);
  void pass_on(ReplyPart part);
  void send_answer(std::string text);
  void send_text(std::string text, size_t end);
  void send(Event event);
  std::vector<OutputToken> take_tokens(size_t end);

  Tokenizer tokenizer_;
  std::shared_ptr<const ReplyFormat> format_;
  Sink sink_;
  TurnObserver observer_;
  TextDecoder decoder_;
  ReplyParser parser_;
  StopFilter stop_filter_;

  Usage usage_;
  bool is_wanted_ = true;
  std::vector<Token> tokens_;
  std::deque<WaitingToken> waiting_;  // for their text to be sent
  size_t decoded_bytes_ = 0;
  size_t decoded_characters_ = 0;
  size_t answer_end_ = 0;     // in bytes of output, of what the stop filter has been given
  size_t answer_unsent_ = 0;  // bytes that it has not given back

  Message message_{.role = Role::kAssistant};
  std::string arguments_;  // of the latest call
  bool has_broken_call_ = false;
};

}  // namespace brasa
