#include "chat/event_stream.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <format>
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

// Plays a reply byte by byte, and then its end token unless a stop string comes first.
struct Reply {
  Reply(const ReplyFormat& format, std::string_view text, const Strings& stops = {}, bool ends_turn = true) {
    const auto sink = [&](Event event) {
      std::visit([&](const auto& alternative) { add(alternative); }, event);
      return true;
    };
    const auto observer = [&](const Message& message, std::span<const Token> turn_tokens) {
      turn = message;
      EXPECT_THAT(turn_tokens, ::testing::ElementsAreArray(played));
    };
    EventStream stream(Tokenizer(byte_vocabulary()), std::make_shared<ReplyFormat>(format), stops, sink, observer);
    const auto play = [&](Token token) { return stream.on_token({.token = played.emplace_back(token)}, {}); };
    FinishReason reason = FinishReason::kStopped;
    if (std::ranges::all_of(text, [&](unsigned char byte) { return play(byte); })) {
      reason = ends_turn && play(kEndTurn) ? FinishReason::kEndToken : FinishReason::kLimit;
    }
    stream.on_finish({.reason = reason});
    EXPECT_EQ(handed_over, played);
  }

  void add(const ProgressEvent& /*event*/) {}
  void add(const ReasoningEvent& event) { reasoning += take(event); }
  void add(const TextEvent& event) { answer += take(event); }
  void add(const CallStartEvent& event) { calls.push_back(event); }
  void add(const CallArgumentsEvent& event) { arguments += take(event); }
  void add(const CallEndEvent& event) { arguments += std::format(" {} {};", event.index, event.complete); }
  void add(const FinishEvent& event) {
    finish = event;
    take(TextEvent{.tokens = event.hidden_tokens});
  }
  std::string take(const auto& event) {
    for (const OutputToken& token : event.tokens) handed_over.push_back(token.sample.token);
    return event.text;
  }

  std::vector<Token> played;
  std::vector<Token> handed_over;
  std::string reasoning;
  std::string answer;
  std::vector<CallStartEvent> calls;
  std::string arguments;
  FinishEvent finish;
  std::optional<Message> turn;
};

constexpr std::string_view kTwoCalls = R"(a END
</think>

b E
<minimax:tool_call>
<invoke name="f">
<parameter name="p">END</parameter>
</invoke>
<invoke name="g"></invoke>
</minimax:tool_call>)";

ReplyFormat minimax_format() { return {.syntax = &kMiniMaxXml, .has_reasoning = true, .starts_in_reasoning = true}; }

TEST(EventStream, NumbersCallsAndNeverRepeatsAnId) {
  const Reply reply(minimax_format(), kTwoCalls);
  EXPECT_EQ(reply.arguments, R"({"p":"END"} 0 true;{} 1 true;)");
  ASSERT_EQ(reply.calls.size(), 2);
  EXPECT_EQ(reply.calls[1].index, 1);
  EXPECT_THAT(reply.calls[0].id, ::testing::MatchesRegex("call_[0-9a-zA-Z]{24}"));
  EXPECT_NE(reply.calls[0].id, reply.calls[1].id);
  EXPECT_NE(reply.calls[0].id, Reply(minimax_format(), kTwoCalls).calls.at(0).id);
}

TEST(EventStream, LooksForStopStringsOnlyInTheAnswer) {
  const Reply reply(minimax_format(), std::string(kTwoCalls) + "ND END c", {"END", "</invoke>"});
  EXPECT_EQ(reply.reasoning, "a END");
  EXPECT_EQ(reply.answer, "b E\nND ");
  EXPECT_EQ(reply.arguments, R"({"p":"END"} 0 true;{} 1 true;)");
  EXPECT_EQ(reply.finish.stop_string, "END");
  EXPECT_FALSE(reply.turn);
  EXPECT_THAT(Reply(minimax_format(), kTwoCalls, {"b"}).calls, ::testing::IsEmpty());
}

TEST(EventStream, ShowsTheObserverOnlyAFinishedTurn) {
  const Reply reply(minimax_format(), kTwoCalls);
  const Message turn = reply.turn.value_or(Message());
  EXPECT_EQ(turn.role, Role::kAssistant);
  EXPECT_EQ(turn.reasoning, "a END");
  EXPECT_EQ(turn.content, "b E");
  ASSERT_EQ(turn.tool_calls.size(), 2);
  EXPECT_EQ(turn.tool_calls[0].id, reply.calls[0].id);
  EXPECT_EQ(turn.tool_calls[0].arguments.dump(), R"({"p":"END"})");

  EXPECT_FALSE(Reply(minimax_format(), kTwoCalls, {}, false).turn);
  const Reply broken(minimax_format(), kTwoCalls.substr(0, kTwoCalls.find("</parameter>")));
  EXPECT_EQ(broken.arguments, R"({"p": 0 false;)");
  EXPECT_FALSE(broken.turn);
}

TEST(EventStream, LeavesReasoningInTheTextIfAsked) {
  ReplyFormat format = minimax_format();
  format.reasoning_format = ReasoningFormat::kInline;
  const Reply inlined(format, kTwoCalls);
  EXPECT_EQ(inlined.reasoning, "");
  EXPECT_EQ(inlined.answer, "<think>\na END\n</think>\n\nb E");
  EXPECT_EQ(inlined.calls.size(), 2);
  EXPECT_EQ(Reply(format, R"(a<minimax:tool_call><invoke name="f"></invoke></think>)").answer, "<think>\na\n</think>");

  format.reasoning_format = ReasoningFormat::kBoth;
  format.starts_in_reasoning = false;
  const Reply both(format, "<think> a</think> b");
  EXPECT_EQ(both.reasoning, "a");
  EXPECT_EQ(both.answer, "<think> a</think> b");
}

TEST(EventStream, KeepsArgumentsValidWhenTheirBytesAreNot) {
  const Reply reply({.syntax = &kLlamaJson}, "{\"name\": \"f\", \"parameters\": {\"p\": \"\xF0\x9F\x98\x80\xFF\"}}");
  EXPECT_EQ(reply.arguments, "{\"p\":\"\U0001F600\uFFFD\"} 0 true;");
}

TEST(EventStream, SeesTagsThatAreControlTokens) {
  Vocabulary vocabulary = byte_vocabulary();
  vocabulary.types[kThink] = TokenType::kControl;
  std::string reasoning;
  EventStream stream(Tokenizer(vocabulary), std::make_shared<ReplyFormat>(ReplyFormat{.has_reasoning = true}), {},
                     [&](const Event& event) {
                       reasoning += std::get<ReasoningEvent>(event).text;
                       return true;
                     });
  for (const Token token : {kThink, Token{'a'}}) stream.on_token({.token = token}, {});
  EXPECT_EQ(reasoning, "a");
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
