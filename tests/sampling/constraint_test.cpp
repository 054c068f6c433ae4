#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "base/error.h"
#include "sampling/sampler.h"

namespace brasa {
namespace {

class OnlyThese final : public Constraint {
 public:
  explicit OnlyThese(std::set<Token> tokens) : tokens_(std::move(tokens)) {}

  bool allows(Token token) override { return tokens_.contains(token); }
  void fill_mask(TokenMask& mask) override {
    ++masks;
    mask.fill(false);
    for (const Token token : tokens_) mask.set(token, true);
  }
  void accept(Token token) override { EXPECT_TRUE(allows(token)); }

  int masks = 0;

 private:
  std::set<Token> tokens_;
};

const std::vector<float> kLogits = {std::log(0.5F), std::log(0.3F), std::log(0.1F), std::log(0.1F)};

Sampler sampler_of(const SamplingSettings& settings, std::unique_ptr<Constraint> constraint) {
  return {settings, static_cast<int>(kLogits.size()), {}, std::move(constraint)};
}

TEST(Constraint, KeepsTheOddsOfItsTokensAndMasksOnlyAfterARefusal) {
  constexpr int kDraws = 20'000;
  SamplingSettings settings{.stages = {}};
  settings.seed = 1;
  auto owned = std::make_unique<OnlyThese>(std::set<Token>{1, 2});
  const OnlyThese& constraint = *owned;
  Sampler sampler = sampler_of(settings, std::move(owned));
  double ones = 0;
  for (int draw = 0; draw < kDraws; ++draw) ones += sampler.sample(kLogits).token == 1 ? 1 : 0;
  EXPECT_NEAR(ones / kDraws, 0.75, 0.015);
  EXPECT_NEAR(1.0 * constraint.masks / kDraws, 0.6, 0.015);
}

TEST(Constraint, ReachesTokensThatTruncationOrABanWouldRemove) {
  SamplingSettings settings;
  settings.top_k = 1;
  EXPECT_EQ(sampler_of(settings, std::make_unique<OnlyThese>(std::set<Token>{1, 3})).sample(kLogits).token, 1);
  settings.logit_bias = {{.token = 1, .bias = LogitBias::kBan}};
  EXPECT_EQ(sampler_of(settings, std::make_unique<OnlyThese>(std::set<Token>{1, 3})).sample(kLogits).token, 3);
  EXPECT_EQ(sampler_of(settings, std::make_unique<OnlyThese>(std::set<Token>{1})).sample(kLogits).token, 1);
}

TEST(Constraint, ThatAllowsNothingIsAnError) {
  EXPECT_THROW(sampler_of({}, std::make_unique<OnlyThese>(std::set<Token>())).sample(kLogits), Error);
}

}  // namespace
}  // namespace brasa
