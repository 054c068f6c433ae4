#include <sys/resource.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <future>

#include "engine/engine.h"
#include "engine/rig.h"
#include "support/temporary_folder.h"

namespace {
thread_local uint64_t allocations = 0;  // a measure of work that does not depend on the clock
}  // namespace

void* operator new(size_t size) {
  ++allocations;
  if (void* memory = std::malloc(std::max<size_t>(size, 1))) return memory;
  throw std::bad_alloc();
}
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept { return std::malloc(size); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }

namespace brasa {
namespace {

using namespace chatml;
namespace fs = std::filesystem;

class DiskTier : public BothKinds {
 protected:
  DiskTier() { options_.disk = DiskFolder(path_); }

  // One life of a server. Returns the prompt tokens that it computed.
  int serve(const Tokens& prompt) {
    Rig rig(options_);
    const int computed = rig.ask(prompt).computed();
    rig.flush();
    return computed;
  }

  std::vector<fs::path> files() const {
    std::vector<fs::path> found;
    for (const auto& entry : fs::recursive_directory_iterator(path_)) {
      if (entry.is_regular_file()) found.push_back(entry.path());
    }
    return found;
  }

  DiskFolder::Usage usage() const { return DiskFolder(path_).usage(); }

  static constexpr int kReplyHeader = 2;  // the tokens of a prompt after its last landmark

  TemporaryFolder folder_;
  const fs::path path_ = folder_.path() / "brasa" / "prefixes";
  const Tokens history_ = join({opening(1500, 1), tool_step(400, 2)});
  const Tokens prompt_ = asking(history_);
};
INSTANTIATE_TEST_SUITE_P(, DiskTier, testing::Bool(), kind_name);

TEST_P(DiskTier, ARestartCostsAReadAndNoPrefill) {
  struct Awaited : Request {
    using Request::Request;
    void on_finish(const Outcome& /*outcome*/) override { done.set_value(); }
    std::promise<void> done;
  };
  {
    CheckingRunner runner(options_.capacity());
    Engine engine(runner, options_.engine(), options_.cache());
    const auto request = std::make_shared<Awaited>(greedy(prompt_, 4));
    const auto done = request->done.get_future();
    engine.submit(request->generation, request);
    done.wait();
  }
  Rig rig(options_);
  EXPECT_LE(rig.ask(prompt_).computed(), kReplyHeader);
  EXPECT_GE(rig.cache.statistics().disk_read_bytes, prompt_.size() / kPageTokens * CheckingRunner::kPageBytes);
}

TEST_P(DiskTier, AfterARestartAnotherConversationReusesTheSystemText) {
  serve(prompt_);
  const Tokens elsewhere = asking(join({turn(kSystem, join({text(1400, 1), {kEnd}})), turn(kUser, text(50, 5))}));
  EXPECT_LE(serve(elsewhere), std::ssize(elsewhere) - 1400 + (recurrent() ? 512 : 0));
}

TEST_P(DiskTier, AnEvictionCostsAReadWhateverTheMemoryLimit) {
  options_.pages = 40;
  for (const size_t limit : {size_t{0}, 5 * CheckingRunner::kPageBytes, 2 * CheckingRunner::kStateBytes}) {
    DiskFolder(path_).clear();
    options_.memory_limit = limit;
    Rig rig(options_);
    rig.ask(prompt_);
    for (int seed = 10; seed < 14; ++seed) rig.ask(asking(opening(2300, seed)));
    rig.cache.flush(PrefixCache::Deadline::min());  // only waits for the writer
    EXPECT_LE(rig.ask(prompt_).computed(), kReplyHeader) << limit;
    EXPECT_GT(rig.cache.statistics().disk_read_bytes, 0);
  }
}

TEST_P(DiskTier, IsPrivate) {
  serve(prompt_);
  EXPECT_EQ(fs::status(path_).permissions(), fs::perms(0700));
  for (const auto& entry : fs::recursive_directory_iterator(path_)) {
    EXPECT_EQ(entry.status().permissions(), fs::perms(entry.is_directory() ? 0700 : 0600)) << entry.path();
  }
}

TEST_P(DiskTier, AnotherIdentitySharesNothing) {
  serve(prompt_);
  options_.identity = "the same model with another RoPE base";
  EXPECT_EQ(serve(prompt_), std::ssize(prompt_));
}

TEST_P(DiskTier, SnapshotsThatTheNextStepMadeObsoleteAreNotWritten) {
  serve(prompt_);
  const int of_one_step = usage().states;
  EXPECT_EQ(of_one_step > 0, recurrent());
  DiskFolder(path_).clear();
  Rig rig(options_);
  Tokens history = history_;
  for (int step = 0; step < 12; ++step) {
    rig.ask(calling(asking(history), 30));
    history = join({history, tool_step(step % 3 == 0 ? 300 : 3, 10 + step)});
  }
  rig.flush();
  EXPECT_EQ(usage().states, of_one_step);
}

TEST_P(DiskTier, NothingIsWrittenTwiceAndShortPromptsNotAtAll) {
  options_.pages = 40;
  options_.memory_limit = 2 * CheckingRunner::kStateBytes;
  const Tokens other = asking(opening(2000, 7));
  uint64_t written = 0;
  for (int life = 0; life < 2; ++life) {
    Rig rig(options_);
    for (const Tokens& prompt : {prompt_, other, prompt_, other}) {
      rig.ask(prompt);
      rig.flush();
    }
    const uint64_t bytes = usage().bytes;
    rig.ask(asking(opening(500, 9)));
    rig.flush();
    EXPECT_EQ(usage().bytes, bytes);
    written += rig.cache.statistics().disk_written_bytes;
  }
  EXPECT_EQ(written, usage().pages * CheckingRunner::kPageBytes + usage().states * CheckingRunner::kStateBytes);
}

TEST_P(DiskTier, WhatIsClearedUnderARunningServerIsWrittenAgain) {
  {
    Rig rig(options_);
    for (int round = 0; round < 2; ++round) {
      DiskFolder(path_).clear();
      rig.ask(prompt_);
      rig.flush();
    }
  }
  EXPECT_LE(serve(prompt_), kReplyHeader);
}

TEST_P(DiskTier, AtItsLimitItKeepsTheRootsOfWhatIsUsed) {
  const uint64_t limit = recurrent() ? 500'000 : 100'000;
  options_.disk = DiskFolder(path_, limit);
  const Tokens system = turn(kSystem, text(1200, 1));
  const auto conversation = [&](int seed) { return asking(join({system, turn(kUser, text(1000, seed))})); };
  for (int seed = 10; seed < 30; ++seed) {
    EXPECT_EQ(serve(conversation(seed)) > 1100, seed == 10);
    EXPECT_LE(usage().bytes, limit);
  }
  EXPECT_GT(serve(conversation(10)), 900);
}

TEST_P(DiskTier, DamagedFilesCostOnlySpeedAndAreReplaced) {
  const auto overwrite = [](const fs::path& file, int offset, size_t size) {
    std::fstream(file, std::ios::in | std::ios::out).seekp(offset) << std::string(size, offset == 0 ? '\0' : '?');
  };
  const std::function<void(const fs::path&)> damages[] = {
      [](const fs::path& file) { fs::resize_file(file, 0); },
      [](const fs::path& file) { fs::resize_file(file, fs::file_size(file) - 1); },
      [&](const fs::path& file) { overwrite(file, 0, fs::file_size(file)); },
      [&](const fs::path& file) { overwrite(file, 400, 4); },
      [](const fs::path& file) { fs::remove(file); },
      [](const fs::path& file) { fs::rename(file, file.string() + ".Ab12Cd.part"); },  // as kill -9 leaves it
  };
  serve(prompt_);
  for (const auto& damage : damages) {
    SCOPED_TRACE(&damage - damages);
    for (const fs::path& file : files()) damage(file);
    EXPECT_EQ(serve(prompt_), std::ssize(prompt_));
    if (recurrent()) serve(prompt_);  // with no sound state, the first life had no cause to read the pages
    EXPECT_LE(serve(prompt_), kReplyHeader);
  }
  DiskFolder(path_).clear();
  EXPECT_TRUE(fs::is_empty(path_));
}

TEST_P(DiskTier, FilesThatVanishDuringARestoreCostOnlySpeed) {
  serve(prompt_);
  Rig rig(options_);
  rig.runner.import_time = std::chrono::milliseconds(51);
  const auto request = rig.submit(greedy(prompt_, 4));
  rig.step();
  rig.step();
  rig.runner.import_time = {};
  DiskFolder(path_).clear();
  rig.finish_all();
  request->expect_whole_reply();
  EXPECT_EQ(request->cached(), recurrent() ? 0 : 2 * kPageTokens);
  EXPECT_EQ(rig.runner.computed, request->computed() + 3);
}

TEST_P(DiskTier, AFolderThatCannotBeMadeCostsOnlySpeed) {
  std::ofstream(path_.parent_path()) << "a file in the way";
  for (int life = 0; life < 2; ++life) EXPECT_EQ(serve(prompt_), std::ssize(prompt_));
}

TEST_P(DiskTier, AFullDiskCostsOnlySpeedAndKeepsNoScraps) {
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit full = {.rlim_cur = 500, .rlim_max = usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &full);
  serve(prompt_);
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_TRUE(fs::is_empty(path_));
  EXPECT_EQ(serve(prompt_), std::ssize(prompt_));
}

TEST_P(DiskTier, TwoServersShareOneFolder) {
  options_.pages = 40;
  options_.memory_limit = 0;
  const uint64_t limit = recurrent() ? 400'000 : 100'000;
  options_.disk = DiskFolder(path_, limit);
  Rig one(options_);
  Rig two(options_);
  one.ask(prompt_);
  one.flush();
  EXPECT_LE(two.ask(prompt_).computed(), kReplyHeader);
  const auto work = [](Rig& rig, int stride) {
    for (int round = 0; round < 20; ++round) rig.ask(asking(opening(1500, round * stride % 5)));
    rig.flush();
  };
  std::jthread other(work, std::ref(one), 2);
  work(two, 3);
  other.join();
  EXPECT_LE(usage().bytes, limit + limit / 8);
}

// Every conversation parts from the same system text, in each tier.
TEST_P(DiskTier, TheWorkOfARequestDoesNotGrowWithTheCachedConversations) {
  options_.pages = 24;
  const auto conversation = [](int seed) {
    return asking(join({turn(kSystem, text(1030, 1)), turn(kUser, text(10, seed))}));
  };
  Rig rig(options_);
  int cached = 0;
  const auto work_with = [&](int conversations) {
    while (cached < conversations) rig.ask(conversation(++cached));
    rig.flush();
    Rig restarted(options_);
    const uint64_t before = allocations;
    for (Rig* server : {&rig, &restarted}) {
      EXPECT_GT(server->ask(conversation(-conversations)).cached(), 1030);
      EXPECT_GT(server->ask(conversation(conversations / 2)).cached(), 1030);
    }
    return allocations - before;
  };
  const uint64_t few = work_with(50);
  EXPECT_LT(work_with(500), few * 5 / 4);
}

}  // namespace
}  // namespace brasa
