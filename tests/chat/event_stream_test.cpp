#include "chat/event_stream.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <string>
#include <vector>

#include "chat/byte_vocabulary.h"

namespace brasa {
namespace {

using ::testing::ElementsAre;
using Strings = std::vector<std::string>;

struct Transcript {
  Strings texts;
  std::vector<std::vector<Token>> tokens;  // of each text
  FinishEvent finish;

  std::string text() const {
    std::string joined;
    for (const std::string& part : texts) joined += part;
    return joined;
  }
};

Transcript play(const Tokenizer& tokenizer, const std::vector<Token>& tokens, const Strings& stops) {
  Transcript transcript;
  EventStream stream(tokenizer, stops, [&](Event event) {
    if (const auto* finish = std::get_if<FinishEvent>(&event)) transcript.finish = *finish;
    if (const auto* text = std::get_if<TextEvent>(&event)) {
      transcript.texts.push_back(text->text);
      transcript.tokens.emplace_back();
      for (const OutputToken& token : text->tokens) transcript.tokens.back().push_back(token.sample.token);
    }
    return true;
  });
  const bool is_played =
      std::ranges::all_of(tokens, [&](Token token) { return stream.on_token({.token = token}, {}); });
  stream.on_finish({.reason = is_played ? FinishReason::kLimit : FinishReason::kStopped});
  return transcript;
}

// Plays each piece as one token.
Transcript play_pieces(const Strings& pieces, const Strings& stops = {}) {
  Strings longer;
  for (const std::string& piece : pieces) {
    if (piece.size() > 1 && std::ranges::count(longer, piece) == 0) longer.push_back(piece);
  }
  std::vector<Token> tokens;
  for (const std::string& piece : pieces) {
    const auto index = static_cast<Token>(std::ranges::find(longer, piece) - longer.begin());
    tokens.push_back(piece.size() == 1 ? static_cast<unsigned char>(piece[0]) : kFirstPiece + index);
  }
  return play(Tokenizer(byte_vocabulary(longer)), tokens, stops);
}

TEST(EventStream, HoldsBackACharacterUntilItIsWhole) {
  const Transcript transcript = play_pieces({"a", "\xF0\x9F", "\x98\x80", "\xFF", "b"});
  EXPECT_THAT(transcript.texts, ElementsAre("a", "\U0001F600", "\uFFFD", "b"));
  EXPECT_THAT(transcript.tokens[1], ElementsAre(kFirstPiece, kFirstPiece + 1));
}

TEST(EventStream, ReplacesACharacterThatIsNeverFinished) {
  EXPECT_THAT(play_pieces({"a", "\xE2\x82"}).texts, ElementsAre("a", "\uFFFD"));
}

TEST(EventStream, ShowsUserDefinedTokensButNotControlTokens) {
  const Transcript transcript = play(Tokenizer(byte_vocabulary()), {kThink, kBeginTurn, 'a', kEndTurn}, {});
  EXPECT_EQ(transcript.text(), "<think>a");
  ASSERT_EQ(transcript.finish.hidden_tokens.size(), 1);
  EXPECT_EQ(transcript.finish.hidden_tokens[0].sample.token, kEndTurn);
}

TEST(EventStream, WithholdsTextOnlyWhileItMightBeAStopString) {
  const Transcript transcript = play_pieces({"one E", "N", "x", "EN"}, {"END"});
  EXPECT_THAT(transcript.texts, ElementsAre("one ", "ENx", "EN"));
  EXPECT_EQ(transcript.finish.outcome.reason, FinishReason::kLimit);
}

TEST(EventStream, FindsAStopStringThatBeginsInsideAFalseStart) {
  const Transcript transcript = play_pieces({"a", "a", "a", "b", "c"}, {"", "aab"});
  EXPECT_EQ(transcript.text(), "a");
  EXPECT_EQ(transcript.finish.outcome.reason, FinishReason::kStopped);
  EXPECT_EQ(transcript.finish.stop_string, "aab");
  EXPECT_EQ(transcript.finish.hidden_tokens.size(), 3);
}

// The definition, by brute force.
std::string cut_at_stop(const std::string& text, const Strings& stops) {
  for (size_t end = 1; end <= text.size(); ++end) {
    for (size_t begin = 0; begin < end; ++begin) {
      if (std::ranges::count(stops, text.substr(begin, end - begin)) > 0) return text.substr(0, begin);
    }
  }
  return text;
}

rc::Gen<std::string> joined(const Strings& alphabet, size_t most) {
  return rc::gen::exec([=] {
    std::string text;
    for (size_t count = *rc::gen::inRange<size_t>(1, most + 1); count > 0; --count)
      text += *rc::gen::elementOf(alphabet);
    return text;
  });
}

TEST(EventStream, GivesTheSameTextHoweverTheOutputIsCutIntoTokens) {
  EXPECT_TRUE(rc::check([] {
    const std::string bytes = *joined({"a", "a", "b", "é", "\U0001F600", "\xF0\x9F", "\x80", "\xED\xA0", "\xFF"}, 40);
    const auto stops = *rc::gen::container<Strings>(*rc::gen::inRange(0, 4), joined({"a", "b", "é", "\uFFFD"}, 5));
    Strings pieces;
    for (size_t begin = 0; begin < bytes.size(); begin += pieces.back().size()) {
      pieces.push_back(bytes.substr(begin, *rc::gen::resize(100, rc::gen::inRange<size_t>(1, 6))));
    }
    const Transcript transcript = play_pieces(pieces, stops);
    RC_ASSERT(transcript.text() == cut_at_stop(to_valid_utf8(bytes), stops));
    for (const std::string& text : transcript.texts) RC_ASSERT(to_valid_utf8(text) == text);
  }));
}

}  // namespace
}  // namespace brasa
