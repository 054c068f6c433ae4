#include <future>

#include "engine/engine.h"
#include "engine/rig.h"

namespace brasa {
namespace {

using namespace chatml;
using Requests = std::vector<std::shared_ptr<Request>>;

constexpr int kHeader = 5;  // the tokens that asking() adds

Tokens edited(Tokens prompt, int position) {
  prompt[position] = prompt[position] == 20 ? 21 : 20;
  return prompt;
}

void expect_whole_replies(const Requests& requests) {
  for (const auto& request : requests) request->expect_whole_reply();
}

// ---- No token twice ----

using Reuse = BothKinds;
INSTANTIATE_TEST_SUITE_P(, Reuse, testing::Bool(), kind_name);

TEST_P(Reuse, SiblingsComputeTheirPrefixOnceAndShareItsPages) {
  options_.pages = 48;  // two of them do not fit unshared
  Rig rig(options_);
  Requests siblings;
  for (Token own = 20; own < 24; ++own) {
    siblings.push_back(rig.submit(greedy(join({text(2000, 1), {own}, text(99, own)}), 30)));
  }
  rig.step_until([&] { return !siblings.back()->reply.empty(); });
  EXPECT_EQ(rig.statistics().running.size(), 4);
  rig.finish_all();
  expect_whole_replies(siblings);
  EXPECT_EQ(rig.runner.computed, 2000 + 4 * (100 + 29));
}

TEST_P(Reuse, CopiesOfOnePromptComputeOnlyItsLastTokenAgain) {
  Rig rig(options_);
  Requests copies;
  for (int copy = 0; copy < 3; ++copy) copies.push_back(rig.submit(greedy(asking(opening(1000, 1)), 1)));
  rig.finish_all();
  expect_whole_replies(copies);
  EXPECT_EQ(rig.runner.computed, copies[0]->generation.prompt.size() + 2);
}

TEST_P(Reuse, ARunningRequestLendsItsPrefixAndKeepsIt) {
  Rig rig(options_);
  const Tokens system = turn(kSystem, text(2000, 1));
  const auto first = rig.submit(greedy(asking(join({system, turn(kUser, text(50, 2))})), 200));
  rig.step_until([&] { return first->reply.size() == 5; });
  const auto second = rig.submit(greedy(asking(join({system, turn(kUser, text(50, 3))})), 5));
  rig.step_until([&] { return second->finishes > 0; });
  EXPECT_EQ(first->finishes, 0);
  EXPECT_GE(second->cached(), std::ssize(system));
  rig.finish_all();
  expect_whole_replies({first, second});

  // The last token of a reply is sampled, but never computed.
  const Tokens history = join({first->generation.prompt, first->reply});
  const Request next = rig.ask(asking(join({history, {kEnd, kNewline}, turn(kUser, text(30, 4))})));
  EXPECT_EQ(next.cached(), std::ssize(history) - 1);
}

TEST_P(Reuse, AnAgentComputesEachDistinctTokenOnce) {
  Rig rig(options_);
  Tokens history = opening(3000, 1);
  for (int step = 0; step < 10; ++step) {
    const int known = step == 0 ? 0 : static_cast<int>(history.size()) + 3;
    history = join({history, tool_step(step % 2 == 0 ? 500 : 5, step)});
    EXPECT_GE(rig.ask(calling(asking(history), 30)).cached(), known);
  }
}

TEST_P(Reuse, AnEditCostsAtMost512TokensNearTheStartAndOneMessageFurtherOn) {
  constexpr int kLongestMessage = 900;
  const Tokens near = opening(5000, 1);
  Tokens history = near;
  for (int step = 0; step < 6; ++step) history = join({history, tool_step(kLongestMessage - 10, step)});
  // Consecutive results share one turn.
  const auto results = join({result(text(890, 7)), result(text(890, 8)), result(text(890, 9)), result(text(30, 10))});
  const Tokens prompt = asking(join({history, turn(kUser, results)}));
  options_.pages = 256;
  for (int position = 3; position < std::ssize(prompt); position += 397) {
    SCOPED_TRACE(position);
    Rig rig(options_);
    rig.ask(prompt);
    const int recomputed = position - rig.ask(edited(prompt, position)).cached();
    EXPECT_GE(recomputed, 0);
    EXPECT_LE(recomputed, !recurrent() ? 0 : position < std::ssize(near) ? 512 : kLongestMessage);
  }
}

TEST_P(Reuse, StrippedReasoningCostsNothingBeforeTheFirstStrippedReply) {
  Rig rig(options_);
  const Tokens query = join({opening(1500, 1), turn(kAssistant, text(300, 2)), turn(kUser, text(20, 3))});
  Tokens history = query;
  for (int step = 0; step < 4; ++step) {
    rig.ask(calling(asking(history), 10));
    history = join({history, tool_step(300, step)});
  }
  const Tokens stripped = join({query, turn(kAssistant, join({{kCall}, text(20, 5)})), turn(kUser, text(50, 6))});
  EXPECT_EQ(rig.ask(asking(stripped)).cached(), std::ssize(query) + 3);
}

TEST_P(Reuse, WhereTwoPromptsPartedAThirdResumes) {
  for (const int position : {777, 5777}) {
    Rig rig(options_);
    const Tokens prompt = asking(join({opening(4500, 1), tool_step(2000, 2)}));
    rig.ask(prompt);
    EXPECT_EQ(rig.ask(edited(prompt, position)).cached() < position, recurrent());
    Tokens third = prompt;
    third[position] = kEndThink;
    EXPECT_EQ(rig.ask(third).cached(), position);
  }
}

TEST_P(Reuse, ACancelledPrefillIsKeptForTheRetry) {
  Rig rig(options_);
  const Tokens prompt = asking(opening(5000, 1));
  const auto first = rig.submit(greedy(prompt, 5));
  rig.step_until([&] { return first->processed > 2100; });
  rig.scheduler.cancel(first->ticket);
  EXPECT_EQ(first->outcome.reason, FinishReason::kCancelled);
  EXPECT_FALSE(rig.scheduler.has_work());
  EXPECT_EQ(rig.ask(prompt).cached(), first->processed);
}

TEST_P(Reuse, WithoutReuseThePromptIsComputedWholeAndStillKept) {
  Rig rig(options_);
  Generation afresh = greedy(text(1000, 1), 1);
  afresh.reuse_cache = false;
  const Requests both = {rig.submit(afresh), rig.submit(afresh)};
  rig.finish_all();
  EXPECT_EQ(rig.ask(afresh).cached(), 0);
  EXPECT_EQ(rig.runner.computed, 3000);
  EXPECT_EQ(rig.ask(afresh.prompt).cached(), 999);
}

// ---- Eviction ----

class Eviction : public BothKinds {
 protected:
  // Each takes three tool steps and answers, and its replies come back reworded. That makes about 35 pages and, for a
  // hybrid model, a dozen snapshots. Returns the tokens that they computed.
  static int64_t run_sub_agents(Rig& rig, int count) {
    const int64_t before = rig.runner.computed;
    for (int agent = 0; agent < count; ++agent) {
      Tokens history = opening(1100, 100 + agent);
      for (int step = 0; step < 3; ++step) {
        rig.ask(calling(asking(history), 30));
        history = join({history, tool_step(200, 10 * agent + step)});
      }
      rig.ask(asking(history));
    }
    return rig.runner.computed - before;
  }

  const Tokens parent_ = join({opening(2500, 1), tool_step(300, 2)});
  const Tokens next_step_ = asking(join({parent_, tool_step(100, 3)}));
};
INSTANTIATE_TEST_SUITE_P(, Eviction, testing::Bool(), kind_name);

TEST_P(Eviction, AWaitingParentOutlivesItsSubAgentsInThePool) {
  options_.pages = 100;
  options_.memory_limit = recurrent() ? 24 * CheckingRunner::kStateBytes : 0;
  Rig rig(options_);
  rig.ask(calling(asking(parent_), 30));
  EXPECT_GT(run_sub_agents(rig, 15), 4 * options_.pages * kPageTokens);
  EXPECT_GE(rig.ask(next_step_).cached(), std::ssize(parent_) - (recurrent() ? 0 : kPageTokens));
}

TEST_P(Eviction, AWaitingParentOutlivesItsSubAgentsInMemory) {
  options_.pages = 54;  // too few for the parent beside a sub-agent
  options_.memory_limit = 100 * CheckingRunner::kPageBytes + (recurrent() ? 20 * CheckingRunner::kStateBytes : 0);
  Rig rig(options_);
  rig.ask(calling(asking(parent_), 30));
  EXPECT_GT(run_sub_agents(rig, 12), 4 * 100 * kPageTokens);
  EXPECT_GE(rig.ask(next_step_).cached(), std::ssize(parent_));
}

TEST_P(Eviction, AnAbandonedConversationGoesInTheEnd) {
  options_.pages = 100;
  options_.memory_limit = 0;
  Rig rig(options_);
  rig.ask(calling(asking(parent_), 1));
  for (int seed = 0; seed < 50; ++seed) rig.ask(text(5000, 100 + seed));
  EXPECT_EQ(rig.cache.find(TokenPath(PrefixKey::root("model"), parent_), 3000).known / 2000, 0);
}

TEST_P(Eviction, TitleRequestsEvictNothingThatMatters) {
  options_.pages = 60;
  options_.memory_limit = recurrent() ? 2 * CheckingRunner::kStateBytes : 0;
  Rig rig(options_);
  rig.ask(asking(parent_));
  for (int title = 0; title < 8; ++title) rig.ask(asking(opening(450, 100 + title)));
  EXPECT_GE(rig.ask(next_step_).cached(), std::ssize(parent_));
}

TEST(MemoryTier, SwapsPagesWithoutLosingAnyWhenItIsFull) {
  Rig rig({.pages = 20, .memory_limit = 20 * CheckingRunner::kPageBytes});
  const auto prompt = [](int seed) { return greedy(text(20 * kPageTokens - 1, seed), 1); };
  rig.ask(prompt(1));
  rig.ask(prompt(2));
  for (const int seed : {1, 2, 1}) EXPECT_LE(rig.ask(prompt(seed)).computed(), kPageTokens);
}

TEST_P(Eviction, OneSnapshotOfMemoryFollowsAConversation) {
  options_.memory_limit = CheckingRunner::kStateBytes;
  Rig rig(options_);
  Tokens history = parent_;
  rig.ask(calling(asking(history), 5));
  for (int step = 0; step < 3; ++step) {
    const Tokens added = tool_step(200, 10 + step);
    history = join({history, added});
    EXPECT_LE(rig.ask(calling(asking(history), 5)).computed(), std::ssize(added) + kHeader);
  }
}

// ---- Scheduling ----

using Scheduling = BothKinds;
INSTANTIATE_TEST_SUITE_P(, Scheduling, testing::Bool(), kind_name);

TEST_P(Scheduling, RequestsThatOutgrowThePoolTogetherAllFinish) {
  options_.pages = 1024 / kPageTokens;
  for (const size_t memory_limit : {size_t{0}, size_t{1} << 20}) {
    options_.memory_limit = memory_limit;
    Rig rig(options_);
    Requests requests;
    for (int seed = 0; seed < 3; ++seed) requests.push_back(rig.submit(greedy(text(300, seed), 300)));
    rig.finish_all();
    expect_whole_replies(requests);
    for (const auto& request : requests) EXPECT_EQ(request->cached(), 0);
    const EngineStatistics statistics = rig.statistics();
    EXPECT_GE(statistics.suspensions, 1);
    EXPECT_LE(statistics.suspensions, 3);
    EXPECT_LE(rig.runner.computed, 3 * 599 + (memory_limit == 0 ? 3 * 300 : 0));
  }
}

TEST_P(Scheduling, OneRequestMayFillThePool) {
  options_.pages = 4;
  Rig rig(options_);
  Generation endless = greedy(text(100, 1), 0);
  endless.max_tokens.reset();
  const auto request = rig.submit(endless);
  rig.finish_all();
  EXPECT_EQ(request->outcome.reason, FinishReason::kLimit);
  EXPECT_EQ(request->reply, request->solo_reply(4 * kPageTokens - 100));
}

TEST_P(Scheduling, SixtyFourAtOnceAllFinish) {
  options_.pages = 64;
  options_.slots = 16;
  Rig rig(options_);
  Requests requests;
  for (int seed = 0; seed < 64; ++seed) {
    requests.push_back(rig.submit(greedy(join({text(500, seed % 4), text(20 + 5 * seed, 10 + seed)}), 100)));
  }
  rig.finish_all();
  expect_whole_replies(requests);
}

TEST_P(Scheduling, ShortRequestsOvertakeALongPrefillWhichStillAdvances) {
  options_.batch_tokens = 16;
  Rig rig(options_);
  const auto slow = rig.submit(greedy(text(2000, 1), 1));
  rig.step();
  const auto quick = rig.submit(greedy(text(48, 2), 1));
  EXPECT_LE(rig.step_until([&] { return quick->finishes > 0; }), 4);

  // More work arrives than the machine can do.
  int seed = 10;
  const int steps = rig.step_until([&] {
    if (rig.statistics().waiting == 0) rig.submit(greedy(text(32, ++seed), 1));
    return slow->finishes > 0;
  });
  EXPECT_LE(steps, 5 * 2000 / 16);
  slow->expect_whole_reply();
}

TEST_P(Scheduling, AShortRequestDoesNotWaitForItsLeadersTurn) {
  options_.batch_tokens = 16;
  Rig rig(options_);
  rig.submit(greedy(text(5000, 1), 1));
  rig.submit(greedy(text(6000, 2), 1));
  const auto quick = rig.submit(greedy(join({text(64, 2), {kEnd}, text(15, 3)}), 1));
  EXPECT_LE(rig.step_until([&] { return quick->finishes > 0; }), 8);
  EXPECT_EQ(quick->cached(), 64);
}

TEST_P(Scheduling, AStreamGetsATokenFromEveryPassOfAPrefill) {
  Rig rig(options_);
  const auto stream = rig.submit(greedy(text(10, 1), 2000));
  rig.step();
  const auto prefill = rig.submit(greedy(text(8000, 2), 1));
  const int steps = rig.step_until([&] { return prefill->finishes > 0; });
  EXPECT_EQ(stream->reply.size(), 1 + steps);
}

TEST_P(Scheduling, ARequestForTheWholePoolIsNotOvertakenForEver) {
  options_.pages = 16;
  Rig rig(options_);
  rig.submit(greedy(text(50, 1), 20));
  rig.step();
  const auto large = rig.submit(greedy(text(1000, 2), 5));
  int seed = 10;
  const int steps = rig.step_until([&] {
    if (++seed % 5 == 0) rig.submit(greedy(text(50, seed), 20));
    return large->finishes > 0;
  });
  EXPECT_LT(steps, 300);
}

TEST_P(Scheduling, FollowersGoOnWhenTheirLeaderIsCancelled) {
  Rig rig(options_);
  const auto leader = rig.submit(greedy(text(3000, 1), 5));
  const auto follower = rig.submit(greedy(join({text(2500, 1), {kEnd}}), 1));
  rig.step_until([&] { return leader->processed > 1000; });
  rig.scheduler.cancel(leader->ticket);
  rig.finish_all();
  follower->expect_whole_reply();
  EXPECT_EQ(rig.runner.computed, 2501);
}

TEST_P(Scheduling, FollowersGoOnWhenTheirLeaderIsSuspended) {
  options_.pages = 21;
  options_.batch_tokens = 4;
  options_.slots = 3;
  Rig rig(options_);
  const Requests requests = {rig.submit(greedy(text(60, 1), 300)), rig.submit(greedy(text(18 * kPageTokens, 2), 1)),
                             rig.submit(greedy(join({text(900, 2), {kEnd}}), 1))};
  rig.step_until([&] { return rig.statistics().suspensions > 0; });
  EXPECT_LT(requests[1]->processed, 900);
  rig.finish_all();
  expect_whole_replies(requests);
  EXPECT_EQ(rig.runner.computed, 359 + 18 * kPageTokens + 1);
  EXPECT_EQ(requests[1]->computed() + requests[2]->computed(), 18 * kPageTokens + 1);
}

TEST_P(Scheduling, AStreamFlowsWhileAPrefixIsSlowlyRestored) {
  options_.pages = 8;
  Rig rig(options_);
  const Tokens prompt = text(200, 1);
  rig.ask(prompt);
  rig.ask(text(500, 2));
  const auto stream = rig.submit(greedy(text(10, 3), 40));
  rig.step();
  rig.runner.import_time = std::chrono::milliseconds(51);
  const auto back = rig.submit(greedy(prompt, 1));
  EXPECT_EQ(rig.step_until([&] { return back->finishes > 0; }), 4);
  EXPECT_EQ(stream->reply.size(), 5);
  EXPECT_EQ(back->cached(), 199);
  back->expect_whole_reply();
}

TEST_P(Scheduling, AFailedPassFailsItsRequestsAndLeavesTheCacheSound) {
  Rig rig(options_);
  const Tokens prompt = asking(opening(2000, 1));
  const auto failed = rig.submit(greedy(prompt, 5));
  rig.step_until([&] { return failed->processed > 700; });
  rig.runner.fail_next_pass = true;
  rig.finish_all();
  EXPECT_EQ(failed->outcome.error, "the device is lost");
  EXPECT_GE(rig.ask(prompt).cached(), 512);
}

// ---- The thread ----

TEST(Engine, RefusesWhatCannotRun) {
  const Rig::Options options = {.pages = 2};
  CheckingRunner runner(options.capacity());
  EXPECT_THROW(Engine(runner, {.context = 129}), Error);
  Engine engine(runner, options.engine());
  for (const Generation& bad : {greedy({}, 1), greedy(text(128, 1), 1), greedy({64}, 1), greedy({20}, -1)}) {
    EXPECT_THROW(engine.submit(bad, std::make_shared<Request>(bad)), Error);
  }
}

TEST(Engine, StatisticsIncludeARequestBeforeItsListenerHearsTheEnd) {
  struct Observer : Request {
    using Request::Request;
    void on_finish(const Outcome& /*outcome*/) override { seen.set_value(engine->statistics()); }
    Engine* engine = nullptr;
    std::promise<EngineStatistics> seen;
  };
  const Rig::Options options;
  CheckingRunner runner(options.capacity());
  Engine engine(runner, options.engine());
  const auto observer = std::make_shared<Observer>(greedy(text(100, 1), 7));
  observer->engine = &engine;
  auto seen = observer->seen.get_future();
  engine.submit(observer->generation, observer);
  const EngineStatistics statistics = seen.get();
  EXPECT_EQ(statistics.requests, 1);
  EXPECT_EQ(statistics.computed_prompt_tokens, 100);
  EXPECT_EQ(statistics.generated_tokens, 7);
  EXPECT_EQ(statistics.cache.used_pages, 0);
  EXPECT_TRUE(statistics.running.empty());
}

TEST(Engine, FinishesEveryRequestOnceAmidThreadsCancellationsAndShutdown) {
  const Rig::Options options = {.recurrent = true, .pages = 32};
  CheckingRunner runner(options.capacity());
  Requests requests;
  for (int seed = 0; seed < 64; ++seed) requests.push_back(std::make_shared<Request>(greedy(text(300, seed % 5), 50)));
  {
    Engine engine(runner, options.engine(), options.cache());
    std::vector<std::jthread> clients;
    clients.reserve(requests.size());
    for (const auto& request : requests) {
      clients.emplace_back([&engine, request, leaves = clients.size() % 3 == 0] {
        const Ticket ticket = engine.submit(request->generation, request);
        if (leaves) engine.cancel(ticket);
      });
    }
    while (engine.statistics().requests < 40) std::this_thread::yield();
  }
  for (const auto& request : requests) {
    EXPECT_EQ(request->finishes, 1);
    EXPECT_NE(request->outcome.reason, FinishReason::kFailed) << request->outcome.error;
    EXPECT_EQ(request->reply, request->solo_reply(request->reply.size()));
  }
}

}  // namespace
}  // namespace brasa
