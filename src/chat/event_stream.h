#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "chat/event.h"
#include "chat/stop_filter.h"
#include "chat/text_decoder.h"
#include "engine/generation.h"
#include "tokenizer/tokenizer.h"

namespace brasa {

// Turns one generation's tokens into events: tokens to bytes, bytes to text, text up to a stop string. End tokens and
// control tokens have no text.
class EventStream final : public Listener {
 public:
  // Runs on the engine's thread, so it must not block. Returns whether to go on.
  using Sink = std::function<bool(Event)>;

  EventStream(Tokenizer tokenizer, std::span<const std::string> stop_strings, Sink sink);

  void on_progress(const Usage& usage) override;
  bool on_token(const Sample& sample, const Usage& usage) override;
  void on_finish(const Outcome& outcome) override;

 private:
  bool emit(std::string text, const Usage& usage);

  Tokenizer tokenizer_;
  Sink sink_;
  TextDecoder decoder_;
  StopFilter stop_filter_;
  std::vector<OutputToken> waiting_;  // for their text to be emitted
  size_t decoded_characters_ = 0;
  size_t emitted_characters_ = 0;
};

}  // namespace brasa
