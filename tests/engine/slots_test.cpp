#include <gmock/gmock.h>

#include <fstream>
#include <future>
#include <random>

#include "engine/engine.h"
#include "engine/rig.h"
#include "support/temporary_folder.h"

namespace brasa {
namespace {

using namespace chatml;
using testing::HasSubstr;
using testing::ThrowsMessage;
namespace fs = std::filesystem;

struct AwaitedRequest : Request {
  using Request::Request;
  void on_finish(const Outcome& final) override {
    Request::on_finish(final);
    finished.set_value();
  }
  const Request& wait() {
    finished.get_future().wait();
    expect_whole_reply();
    return *this;
  }
  std::promise<void> finished;
};

// One life of a server.
struct Life {
  explicit Life(const Rig::Options& options)
      : runner(options.capacity()), engine(runner, options.engine(), options.cache()) {}

  std::shared_ptr<AwaitedRequest> submit(const Generation& generation) {
    auto request = std::make_shared<AwaitedRequest>(generation);
    engine.submit(generation, request);
    return request;
  }
  Request ask(Tokens prompt, std::optional<int> slot = {}, std::string scope = {}) {
    Generation generation = greedy(std::move(prompt), kReply);
    generation.slot = slot;
    generation.cache_scope = std::move(scope);
    return submit(generation)->wait();
  }

  static constexpr int kReply = 5;

  CheckingRunner runner;
  Engine engine;
};

std::string read_file(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

class Slots : public BothKinds {
 protected:
  // Returns the conversation with its reply, of which all but the last token was computed.
  Tokens save(const Tokens& prompt, const std::string& scope = {}) {
    Life life(options_);
    const Tokens all = join({prompt, life.ask(prompt, 1, scope).reply});
    const SlotReport report = life.engine.save_slot({.scope = scope, .id = 1}, file_);
    EXPECT_EQ(report.tokens, all.size() - 1);
    EXPECT_EQ(report.bytes, fs::file_size(file_));
    return all;
  }

  TemporaryFolder folder_;
  const fs::path file_ = folder_.path() / "slot.bin";
  const Tokens history_ = join({opening(1500, 1), tool_step(400, 2)});
  const Tokens prompt_ = asking(history_);
};

TEST_P(Slots, AConversationOfAnyLengthGoesOnAfterARestart) {
  for (const int computed : {Life::kReply, 63, 64, 65, 128, 1000}) {
    const Tokens all = save(text(computed + 1 - Life::kReply, computed));
    Life life(options_);
    EXPECT_EQ(life.engine.restore_slot({}, file_).tokens, computed);
    EXPECT_EQ(life.runner.computed, 0);
    EXPECT_EQ(life.ask(join({all, text(9, 7)})).cached(), computed);
    EXPECT_EQ(life.engine.statistics().requests, 1);
  }
}

// A hybrid model needs the state from before the reply for this.
TEST_P(Slots, ItGoesOnWhenTheReplyComesBackReworded) {
  save(prompt_);
  Life life(options_);
  life.engine.restore_slot({}, file_);
  EXPECT_GE(life.ask(asking(join({history_, turn(kAssistant, text(30, 5)), turn(kUser, text(30, 6))}))).cached(),
            std::ssize(history_));
}

TEST_P(Slots, WhatWasEvictedIsComputedAgainForTheFile) {
  options_.pages = 40;
  options_.memory_limit = 0;
  Tokens all;
  {
    Life life(options_);
    all = join({prompt_, life.ask(prompt_, 0).reply});
    life.ask(text(39 * kPageTokens, 9), 1);
    EXPECT_EQ(life.engine.save_slot({}, file_).tokens, all.size() - 1);
  }
  options_.memory_limit = Rig::Options().memory_limit;
  Life life(options_);
  life.engine.restore_slot({}, file_);
  EXPECT_EQ(life.ask(all).computed(), 1);
}

TEST_P(Slots, TransfersAndStreamsShareATightPool) {
  options_.pages = 40;
  const Tokens all = save(prompt_);
  Life life(options_);
  life.runner.import_time = std::chrono::milliseconds(4);  // so that a restore takes several steps
  for (uint64_t round = 0; round < 3; ++round) {
    const auto first = life.submit(greedy(text(40, 2 * round), 700));
    const auto second = life.submit(greedy(text(40, 2 * round + 1), 700));
    life.engine.restore_slot({.id = 5}, file_);
    life.engine.save_slot({.id = 5}, file_);
    first->wait();
    second->wait();
    life.engine.erase_slot({.id = 5});
  }
  life.engine.restore_slot({}, file_);
  EXPECT_EQ(life.ask(all).computed(), 1);
}

// Its pages may stay, but the state that they were to get never came.
TEST_P(Slots, ACancelledRestoreLeavesNothingWrong) {
  const Tokens all = save(prompt_);
  const SlotFile file(file_, PrefixKey::root(options_.vocabulary));
  Rig rig(options_);
  SlotLoader loader(file);
  const auto request = std::make_shared<Request>(Generation{.prompt = file.contents().tokens});
  auto sequence =
      std::make_unique<Sequence>(Ticket{99}, request->generation, request, rig.settings, CheckingRunner::kVocabulary);
  sequence->transfer = &loader;
  rig.scheduler.add(std::move(sequence));
  rig.runner.import_time = std::chrono::milliseconds(60);  // longer than a step allows
  rig.step();
  rig.scheduler.cancel(Ticket{99});
  EXPECT_EQ(request->outcome.reason, FinishReason::kCancelled);
  EXPECT_EQ(rig.ask(all).cached(), recurrent() ? 0 : kPageTokens);
}

TEST_P(Slots, AnyDamageIsRefused) {
  save(text(100, 1));
  const std::string whole = read_file(file_);
  Life life(options_);
  const auto expect_refused = [&](const std::string& bytes) {
    std::ofstream(file_, std::ios::binary) << bytes;
    EXPECT_THROW(life.engine.restore_slot({}, file_), Error);
  };
  std::mt19937 random(1);
  for (size_t i = 0; i < sizeof(SlotHeader) + 100; ++i) {
    std::string bytes = whole;
    bytes[i < sizeof(SlotHeader) ? i : random() % bytes.size()] ^= static_cast<char>(1 << random() % 8);
    expect_refused(bytes);
    expect_refused(whole.substr(0, i < sizeof(SlotHeader) ? i : random() % whole.size()));
  }
  expect_refused(whole + "x");
  EXPECT_EQ(life.engine.statistics().cache.idle_pages, 0);
}

TEST_P(Slots, AnotherBuildComputesTheFilesTokensAgain) {
  const Tokens all = save(prompt_);
  options_.identity = "a later release";
  Life life(options_);
  EXPECT_EQ(life.engine.restore_slot({}, file_).tokens, all.size() - 1);
  EXPECT_EQ(life.runner.computed, all.size() - 1);
  EXPECT_EQ(life.ask(all).computed(), 1);
}

TEST_P(Slots, AFileServesOnlyItsOwnVocabularyAndScopeAndMustFit) {
  save(prompt_, "alice");
  const auto expect_refused = [&](const Rig::Options& options, const std::string& scope, const char* cause) {
    Life life(options);
    EXPECT_THAT([&] { life.engine.restore_slot({.scope = scope}, file_); }, ThrowsMessage<Error>(HasSubstr(cause)));
  };
  expect_refused(options_, "bob", "API key");
  expect_refused({.recurrent = recurrent(), .vocabulary = "other"}, "alice", "another vocabulary");
  expect_refused({.recurrent = recurrent(), .pages = 8}, "alice", "does not fit");
}

TEST_P(Slots, AnEmptySlotIsSavedAndRestored) {
  Life life(options_);
  life.ask(prompt_, 1);
  EXPECT_EQ(life.engine.save_slot({.id = 0}, file_).tokens, 0);
  EXPECT_EQ(life.engine.restore_slot({.id = 1}, file_).tokens, 0);
  EXPECT_EQ(life.engine.erase_slot({.id = 1}), 0);
}

TEST_P(Slots, AConversationKeepsItsSlot) {
  Life life(options_);
  const auto slot_of = [&](const Tokens& prompt, std::optional<int> named = {}) {
    return life.ask(prompt, named).outcome.usage.slot;
  };
  EXPECT_EQ(slot_of(text(100, 1)), 0);
  EXPECT_EQ(slot_of(text(100, 2)), 1);
  EXPECT_EQ(slot_of(text(300, 1)), 0);
  EXPECT_EQ(slot_of(text(300, 2), options_.slots + 3), 3);
  EXPECT_EQ(slot_of(text(400, 2)), 3);
}

TEST_P(Slots, ErasingClearsEveryTier) {
  const fs::path disk = folder_.path() / "cache";
  options_.disk = DiskFolder(disk);
  options_.pages = 40;
  Life(options_).ask(prompt_);
  ASSERT_GT(DiskFolder(disk).usage().pages, 0);

  Life life(options_);
  life.ask(prompt_, 0);
  life.ask(text(900, 9), 1);  // pushes the end of it into memory
  EXPECT_EQ(life.engine.erase_slot({}), prompt_.size() + Life::kReply - 1);
  EXPECT_EQ(DiskFolder(disk).usage().bytes, 0);
  EXPECT_EQ(life.ask(text(900, 9), 1).computed(), 1);
  life.engine.erase_slot({.id = 1});
  const PrefixCache::Statistics cache = life.engine.statistics().cache;
  EXPECT_EQ(cache.idle_pages + cache.memory_bytes, 0);
  EXPECT_EQ(life.ask(prompt_).cached(), 0);
}

TEST_P(Slots, ErasingSparesWhatOthersNeed) {
  const Tokens sibling = asking(join({opening(1500, 1), tool_step(400, 3)}));
  Life life(options_);
  life.ask(sibling, 0);
  life.ask(prompt_, 0);  // the sibling is now in the cache alone
  life.ask(prompt_, 1);
  life.engine.erase_slot({.id = 1});
  EXPECT_LE(life.ask(prompt_, 0).computed(), 2);
  life.engine.erase_slot({.id = 0});
  EXPECT_LE(life.ask(sibling).computed(), 2);
  EXPECT_GT(life.ask(prompt_).computed(), 400);
}

TEST_P(Slots, ScopesShareNothingInAnyTier) {
  options_.disk = DiskFolder(folder_.path() / "cache");
  Life(options_).ask(prompt_, 0, "alice");
  Life life(options_);
  EXPECT_EQ(life.ask(prompt_, 0, "bob").cached(), 0);
  EXPECT_EQ(life.engine.statistics("alice").requests, 0);
  EXPECT_EQ(life.engine.erase_slot({.scope = "alice"}), 0);
  EXPECT_LE(life.ask(prompt_, 0, "alice").computed(), 2);
  EXPECT_EQ(life.ask(prompt_, 0, "carol").cached(), 0);
  EXPECT_EQ(life.engine.statistics("bob").generated_tokens, Life::kReply);
}

TEST_P(Slots, ScopesThatArriveTogetherShareNoPrefill) {
  Rig rig(options_);
  Generation other = greedy(prompt_, 1);
  other.cache_scope = "bob";
  rig.submit(greedy(prompt_, 1));
  rig.submit(other);
  rig.finish_all();
  EXPECT_EQ(rig.runner.computed, 2 * prompt_.size());
}

INSTANTIATE_TEST_SUITE_P(, Slots, testing::Bool(), kind_name);

}  // namespace
}  // namespace brasa
