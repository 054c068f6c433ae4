// Scaled frequencies at the sizes of real models. The expected values are what ROPE_INIT_FUNCTIONS of transformers 5.27
// returns, for the last pair of every eighth of a head.
#include "models/rope.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>

namespace brasa {
namespace {

struct Settings {
  Settings(const char* scaling, uint32_t length, std::map<std::string, float> keys, uint32_t original_length = 0)
      : type(scaling), context(length), rope(std::move(keys)), original_context(original_length) {}

  const char* type;
  uint32_t context;
  std::map<std::string, float> rope;
  uint32_t original_context;

  Metadata metadata() const {
    Metadata metadata;
    metadata.set("general.architecture", "llama");
    metadata.set("llama.context_length", context);
    metadata.set("llama.rope.scaling.type", type);
    if (original_context > 0) metadata.set("llama.rope.scaling.original_context_length", original_context);
    for (const auto& [key, value] : rope) metadata.set("llama.rope." + key, value);
    return metadata;
  }
  ops::Rope read(int size) const {
    return read_rope(Hyperparameters(metadata()), size, ops::Rope::Pairing::kHalves, {});
  }
  int longest() const { return scaled_context(Hyperparameters(metadata())); }
};

void expect_rope(const ops::Rope& rope, double magnitude, const std::vector<double>& frequencies) {
  EXPECT_NEAR(rope.magnitude, magnitude, 1e-6);
  for (size_t i = 0; i < frequencies.size(); ++i) {
    EXPECT_NEAR(rope.frequencies[(i + 1) * rope.frequencies.size() / 8 - 1] / frequencies[i], 1, 2e-6) << i;
  }
}

TEST(Rope, YarnMatchesTransformers) {
  expect_rope(
      Settings{"yarn", 32768, {{"freq_base", 1e6}, {"scaling.factor", 4}}}.read(128), 1.1386294,
      {0.2206734, 0.0392419, 0.006978306, 0.0008029598, 6.490394e-05, 9.810475e-06, 1.744577e-06, 3.102344e-07});
  expect_rope(Settings{"yarn", 1 << 20, {{"freq_base", 1e7}, {"scaling.factor", 4}}, 262144}.read(64), 1.1386294,
              {0.2206734, 0.02942727, 0.00392419, 0.0004742398, 3.707225e-05, 2.32643e-06, 3.102344e-07, 4.137043e-08});
  const Settings betas = {
      "yarn", 4096, {{"scaling.factor", 16}, {"scaling.yarn_beta_fast", 16}, {"scaling.yarn_beta_slow", 2}}};
  expect_rope(betas.read(128), 1.2772589,
              {0.3651741, 0.1154782, 0.03651741, 0.007488039, 0.0006561723, 7.217388e-05, 2.282338e-05, 7.217387e-06});
}

TEST(Rope, LinearScalingMatchesTransformersInEverySpelling) {
  for (const Settings& settings :
       {Settings{"linear", 4096, {{"freq_base", 1e5}, {"scaling.factor", 4}}},
        Settings{"linear", 4096, {{"freq_base", 1e5}, {"scale_linear", 4}}},
        Settings{"yarn", 4096, {{"freq_base", 1e5}, {"scaling.factor", 4}, {"scaling.yarn_ext_factor", 0}}}}) {
    expect_rope(
        settings.read(128), 1,
        {0.0709684, 0.01682926, 0.003990846, 0.0009463789, 0.0002244218, 5.321879e-05, 1.262016e-05, 2.992713e-06});
  }
}

TEST(Rope, AnAttentionFactorReplacesYarnsMagnitude) {
  const Settings settings = {"yarn", 4096, {{"scaling.factor", 4}, {"scaling.yarn_attn_factor", 1.5}}};
  EXPECT_EQ(settings.read(64).magnitude, 1.5);
}

TEST(Rope, ScalingLengthensOnlyAStatedOriginalContext) {
  EXPECT_EQ((Settings{"yarn", 40960, {{"scaling.factor", 4}}, 32768}.longest()), 131072);
  EXPECT_EQ((Settings{"yarn", 131072, {{"scaling.factor", 2}}, 32768}.longest()), 131072);
  EXPECT_EQ((Settings{"none", 40960, {{"scaling.factor", 4}}, 32768}.longest()), 40960);
  EXPECT_EQ((Settings{"linear", 16384, {{"scaling.factor", 4}}}.longest()), 16384);
  EXPECT_EQ((Settings{"yarn", 4096, {{"scaling.factor", 1e30}}, 4096}.longest()), kMaxContext);
}

TEST(Rope, RefusesABadSettingByName) {
  for (const char* key : {"scaling.factor", "scaling.yarn_ext_factor", "scaling.yarn_beta_fast", "freq_base"}) {
    for (const float value : {-2.0F, NAN, INFINITY}) {
      Settings settings = {"yarn", 4096, {{"scaling.factor", 4}}};
      settings.rope[key] = value;
      EXPECT_THAT([&] { settings.read(64); }, testing::ThrowsMessage<Error>(testing::HasSubstr(key)));
    }
  }
}

}  // namespace
}  // namespace brasa
