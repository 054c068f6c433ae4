#include <future>

#include "engine/rig.h"

namespace brasa {
namespace {

using namespace chatml;

// Allows anything, but answers only once its gate is open.
class GatedConstraint final : public Constraint {
 public:
  explicit GatedConstraint(std::shared_future<void> gate) : gate_(std::move(gate)) {}

  bool allows(Token /*token*/) override {
    gate_.get();
    return true;
  }
  void fill_mask(TokenMask& mask) override { mask.fill(true); }
  void accept(Token /*token*/) override {}
  bool may_be_slow() const override { return true; }

 private:
  std::shared_future<void> gate_;
};

class SlowConstraint : public BothKinds {
 protected:
  Generation gated(Tokens prompt, int tokens) {
    Generation generation = greedy(std::move(prompt), tokens);
    generation.constraint = [gate = gate_.get_future().share()] { return std::make_unique<GatedConstraint>(gate); };
    return generation;
  }

  std::promise<void> gate_;
};
INSTANTIATE_TEST_SUITE_P(, SlowConstraint, testing::Bool(), kind_name);

TEST_P(SlowConstraint, HoldsUpNoOtherRequestAndSurvivesASuspension) {
  options_.pages = 8;
  Rig rig(options_);
  const auto other = rig.submit(greedy(text(50, 1), 400));  // it grows until the two do not fit
  const auto slow = rig.submit(gated(text(100, 2), 5));
  rig.step_until([&] { return other->finishes > 0; });
  other->expect_whole_reply();
  EXPECT_TRUE(slow->reply.empty());
  EXPECT_EQ(rig.statistics().suspensions, 1);

  gate_.set_value();
  rig.finish_all();
  slow->expect_whole_reply();
}

TEST_P(SlowConstraint, CanBeCancelledBeforeItAnswers) {
  Rig rig(options_);
  const auto slow = rig.submit(gated(text(100, 1), 5));
  rig.step_until([&] { return slow->processed == 100; });
  rig.scheduler.cancel(slow->ticket);
  EXPECT_EQ(slow->outcome.reason, FinishReason::kCancelled);
  rig.ask(text(100, 1));
  gate_.set_value();
}

TEST_P(SlowConstraint, FailsAlone) {
  Rig rig(options_);
  const auto slow = rig.submit(gated(text(100, 1), 5));
  const auto other = rig.submit(greedy(text(100, 2), 20));
  rig.step_until([&] { return !other->reply.empty(); });
  gate_.set_exception(std::make_exception_ptr(Error("the grammar broke")));
  rig.finish_all();
  EXPECT_EQ(slow->outcome.error, "the grammar broke");
  other->expect_whole_reply();
}

}  // namespace
}  // namespace brasa
