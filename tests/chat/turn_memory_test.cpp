#include "chat/prompt/turn_memory.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>

#include "base/error.h"
#include "chat/byte_vocabulary.h"
#include "chat/chat.h"
#include "support/temporary_folder.h"

namespace brasa {
namespace {

namespace fs = std::filesystem;

PrefixKey context(Token number) { return PrefixKey::root("").extended({&number, 1}); }

GeneratedTurn turn(Token number, size_t size = 1000) {
  return {.context = context(number), .tokens = std::vector(size, number), .worth_saving = true};
}

bool has(TurnMemory& memory, const std::string& scope, Token number) {
  return !memory.recall(scope, context(number)).empty();
}

TEST(TurnMemory, ForgetsTheTurnUsedLongestAgo) {
  TurnMemory memory(3500);
  for (const Token number : {1, 2, 3}) memory.remember("a", turn(number));
  EXPECT_TRUE(has(memory, "a", 1));
  memory.remember("a", turn(4));
  memory.remember("a", turn(5, 4000));
  for (const Token number : {1, 2, 3, 4, 5}) EXPECT_EQ(has(memory, "a", number), number != 2 && number != 5) << number;
}

TEST(TurnMemory, ABusyKeyDisplacesOnlyItsOwnTurns) {
  TurnMemory memory(5000);
  memory.remember("quiet", turn(0));
  for (Token number = 1; number < 100; ++number) memory.remember("busy", turn(number));
  EXPECT_TRUE(has(memory, "quiet", 0));
  EXPECT_FALSE(has(memory, "quiet", 99));
  EXPECT_TRUE(has(memory, "busy", 99));
}

TEST(TurnMemory, OneContextHoldsABoundedNumberOfTurns) {
  TurnMemory memory(1 << 20);
  for (size_t size = 1; size <= 300; ++size) memory.remember("", turn(1, size));
  const auto turns = memory.recall("", context(1));
  ASSERT_EQ(turns.size(), 256);
  EXPECT_EQ(turns.front()->tokens.size(), 300);
}

TEST(TurnMemory, RefusesADamagedFile) {
  const TemporaryFolder folder;
  const fs::path path = folder.path() / "turns";
  TurnMemory memory(5000);
  memory.remember("", turn(1));
  memory.save(path);
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  std::fstream(path, std::ios::in | std::ios::out).seekp(-5, std::ios::end).put(2);
  EXPECT_THROW(TurnMemory(5000).load(path), Error);
}

class ChatTest : public testing::Test {
 protected:
  // Has a run of its own answer `question` with a token that the tokenizer would not choose.
  void answer(const std::string& question) const {
    const Message reply{.role = Role::kAssistant, .content = "Hello"};
    const Chat chat = start();
    chat.prepare({.messages = {{.content = question}}}).remember(reply, std::vector{kFirstPiece, kEndTurn});
  }

  bool recalls_answer(const std::string& question) const {
    const std::vector<Token> tokens =
        start()
            .prepare({.messages = {{.content = question}, {.role = Role::kAssistant, .content = "Hello"}, {}}})
            .tokens;
    return std::ranges::count(tokens, kFirstPiece) == 1;
  }

  Chat start() const { return {tokenizer, {.turns_file = folder.path() / "new" / "turns"}}; }

  TemporaryFolder folder;
  Tokenizer tokenizer{byte_vocabulary(std::vector<std::string>{"Hello"})};
};

TEST_F(ChatTest, TurnsOfLongPromptsOutliveARestart) {
  const std::string question(2000, 'a');
  EXPECT_FALSE(recalls_answer(question));
  answer("short");
  EXPECT_TRUE(fs::is_empty(folder.path()));
  answer(question);
  EXPECT_TRUE(recalls_answer(question));

  std::ofstream(folder.path() / "new" / "turns") << "damaged";
  EXPECT_FALSE(recalls_answer(question));
}

TEST_F(ChatTest, TheToolUseTemplateServesConversationsWithTools) {
  const Chat chat(tokenizer, {.chat_template = "{{ 'plain' }}", .tool_use_template = "{{ 'tools' }}"});
  const Json tool = {{"type", "function"}, {"function", {{"name", "read"}}}};
  EXPECT_EQ(chat.render({.messages = {{}}}), "plain");
  EXPECT_EQ(chat.render({.messages = {{}}, .tools = std::vector(1, tool)}), "tools");
}

}  // namespace
}  // namespace brasa
