// What a comparison with Hugging Face's tokenizers (test_tokenizer.py) cannot show.
#include "tokenizer/tokenizer.h"

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <functional>
#include <thread>

#include "base/error.h"

namespace brasa {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

// Tokens 0 to 255 are the bytes.
enum : Token { kAb = 256, kAa, kSpaces, kStart, kEnd, kThink, kFiller, kAbc };

Vocabulary small_vocabulary(const std::string& pre_tokenizer = "qwen2") {
  Vocabulary vocabulary{.pre_tokenizer = pre_tokenizer, .merges = {"a b", "a a", "Ġ Ġ"}};
  const auto add = [&](const std::string& spelling, TokenType type = TokenType::kNormal) {
    vocabulary.tokens.push_back(spelling);
    vocabulary.types.push_back(type);
  };
  int spare = 256;
  for (int byte = 0; byte < 256; ++byte) {
    const int code = byte <= 32 || (byte >= 127 && byte <= 160) || byte == 173 ? spare++ : byte;
    add(code < 128 ? std::string{static_cast<char>(code)}
                   : std::string{static_cast<char>(0xC0 | code >> 6), static_cast<char>(0x80 | (code & 63))});
  }
  add("ab");
  add("aa");
  add("ĠĠ");
  add("<s>", TokenType::kControl);
  add("<|im_end|>", TokenType::kUserDefined);
  add("<think é>", TokenType::kUserDefined);
  add("[PAD262]", TokenType::kUnused);
  add("abc");
  return vocabulary;
}

TEST(Tokenizer, DescribesItsTokens) {
  const Tokenizer tokenizer(small_vocabulary());
  EXPECT_EQ(tokenizer.size(), 264);
  EXPECT_EQ(tokenizer.piece(kSpaces), "  ");
  EXPECT_EQ(tokenizer.piece(0xAD), "\xAD");
  EXPECT_EQ(tokenizer.piece(kThink), "<think é>");
  EXPECT_EQ(tokenizer.piece(kFiller), "");
  EXPECT_EQ(tokenizer.type(kThink), TokenType::kUserDefined);
  EXPECT_EQ(tokenizer.find("<s>"), kStart);
  EXPECT_EQ(tokenizer.find("  "), kSpaces);
  EXPECT_EQ(tokenizer.find("<s>a"), std::nullopt);
  EXPECT_EQ(tokenizer.find("[PAD262]"), std::nullopt);
  EXPECT_THAT(tokenizer.unused_tokens(), ElementsAre(kFiller));
  for (const Token token : {-1, 264}) {
    EXPECT_THAT([&] { tokenizer.piece(token); }, ThrowsMessage<Error>(HasSubstr("outside the vocabulary")));
  }
}

TEST(Tokenizer, FindsEndTokensByIdAndBySpelling) {
  Vocabulary vocabulary = small_vocabulary();
  vocabulary.eos = kStart;
  vocabulary.other_end_tokens = {kAb, kStart};
  const Tokenizer tokenizer(vocabulary);
  EXPECT_THAT(tokenizer.end_tokens(), ElementsAre(kAb, kStart, kEnd));
  EXPECT_TRUE(tokenizer.is_end_token(kEnd));
  EXPECT_FALSE(tokenizer.is_end_token(kThink));
  // The file calls it user-defined, but a client must not be able to end a turn.
  EXPECT_EQ(tokenizer.encode("<|im_end|>", false).size(), 10);
}

TEST(Tokenizer, AddsBosAsTheFileOrTheFamilySays) {
  const auto adds_bos = [](const char* family, std::optional<Token> bos, std::optional<bool> add_bos) {
    Vocabulary vocabulary = small_vocabulary(family);
    vocabulary.bos = bos;
    vocabulary.add_bos = add_bos;
    return Tokenizer(vocabulary).adds_bos();
  };
  EXPECT_TRUE(adds_bos("llama3", kStart, {}));
  EXPECT_FALSE(adds_bos("llama-v3", kStart, false));
  EXPECT_FALSE(adds_bos("qwen2", kStart, {}));
  EXPECT_TRUE(adds_bos("starcoder", kStart, true));
  EXPECT_FALSE(adds_bos("qwen2", {}, true));
}

TEST(Tokenizer, RefusesAnInconsistentVocabulary) {
  const std::pair<std::function<void(Vocabulary&)>, const char*> cases[] = {
      {[](Vocabulary& v) { v.pre_tokenizer = "tekken"; }, "'tekken' is not supported"},
      {[](Vocabulary& v) { v.tokens.clear(); }, "no tokens"},
      {[](Vocabulary& v) { v.types.pop_back(); }, "264 tokens but 263 token types"},
      {[](Vocabulary& v) { v.types[5] = TokenType::kByte; }, "token 5 has type 6"},
      {[](Vocabulary& v) { v.tokens[kStart].resize(257, 'x'); }, "token 259 is longer"},
      {[](Vocabulary& v) { v.merges[1] = "ab"; }, "merge 1 is not two tokens"},
      {[](Vocabulary& v) { v.merges[1] = "a "; }, "merge 1 needs a token"},
      {[](Vocabulary& v) { v.merges[2] = "x y"; }, "merge 2 needs a token"},
      {[](Vocabulary& v) { v.bos = 264; }, "BOS token 264"},
      {[](Vocabulary& v) { v.eos = -1; }, "EOS token -1"},
      {[](Vocabulary& v) { v.other_end_tokens = {999}; }, "end token 999"},
  };
  for (const auto& [damage, message] : cases) {
    Vocabulary vocabulary = small_vocabulary();
    damage(vocabulary);
    EXPECT_THAT([&] { return Tokenizer(vocabulary); }, ThrowsMessage<Error>(HasSubstr(message)));
  }
}

TEST(Tokenizer, NeverMergesTextIntoAControlToken) {
  Vocabulary vocabulary = small_vocabulary("llama-bpe");
  vocabulary.types[kAb] = vocabulary.types[kAbc] = TokenType::kControl;
  EXPECT_THAT(Tokenizer(vocabulary).encode("abc", false), ElementsAre('a', 'b', 'c'));
}

TEST(Tokenizer, TakesControlTokensOnlyFromTrustedBytes) {
  const Tokenizer tokenizer(small_vocabulary());
  for (size_t begin = 0; begin <= 8; ++begin) {
    for (size_t end = begin; end <= 8; ++end) {
      const auto overlaps = [&](size_t from, size_t to) { return std::max(begin, from) < std::min(end, to); };
      std::vector<Token> expected = overlaps(0, 3) ? std::vector<Token>{'<', 's', '>'} : std::vector<Token>{kStart};
      expected.push_back(kAb);  // even where a border runs through it
      for (const Token token : tokenizer.encode("<s>", !overlaps(5, 8))) expected.push_back(token);
      EXPECT_EQ(tokenizer.encode({.text = "<s>ab<s>", .untrusted = {{begin, end}}}), expected) << begin << " " << end;
    }
  }
  EXPECT_THAT(tokenizer.encode({.text = "<think é><s>x<s><s>", .untrusted = {{0, 10}, {13, 14}, {16, 17}}}),
              ElementsAre(kThink, kStart, 'x', '<', 's', '>', kStart));
}

TEST(Tokenizer, DecodesAnyBytesBack) {
  const Tokenizer tokenizer(small_vocabulary("llama-bpe"));
  EXPECT_TRUE(rc::check([&](const std::string& bytes, bool parse_special) {
    const std::string text = bytes + "<s>é" + bytes;
    RC_ASSERT(tokenizer.decode(tokenizer.encode(text, parse_special)) == text);
  }));
}

TEST(Tokenizer, NormalizesAroundInvalidBytes) {
  const Tokenizer tokenizer(small_vocabulary("qwen2"));
  // A cut-off character, a surrogate and an overlong form.
  EXPECT_EQ(tokenizer.decode(tokenizer.encode("\xE2\x82o\u0301\xED\xA0\x80\u0301\xC0\x80o\u0301\xF0", false)),
            "\xE2\x82ó\xED\xA0\x80\u0301\xC0\x80ó\xF0");
}

// At this size, quadratic time would take minutes.
TEST(Tokenizer, EncodesLongRuns) {
  for (const char* family : {"smollm", "qwen35", "minimax-m2"}) {
    const Tokenizer tokenizer(small_vocabulary(family));
    for (const std::string_view unit : {"a", "A", " ", "\n ", "1", "<", "\xFF", "中", "\u0301\u0323"}) {
      std::string text;
      while (text.size() < 500'000) text += unit;
      EXPECT_EQ(tokenizer.decode(tokenizer.encode(text, true)).size(), text.size()) << family << " " << unit;
    }
  }
}

TEST(Tokenizer, ServesSeveralThreads) {
  const Tokenizer tokenizer(small_vocabulary());
  const auto work = [&] {
    for (int i = 0; i < 1000; ++i) {
      ASSERT_THAT(tokenizer.encode("aaab   <s>", true), ElementsAre(kAa, kAb, kSpaces, ' ', kStart));
    }
  };
  std::thread other(work);
  work();
  other.join();
}

}  // namespace
}  // namespace brasa
