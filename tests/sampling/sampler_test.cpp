#include "sampling/sampler.h"

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <random>
#include <set>
#include <sstream>

#include "base/error.h"
#include "sampling/dry.h"

namespace brasa {
namespace {

using enum SamplingStage;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

auto refused(const char* message) { return ThrowsMessage<Error>(HasSubstr(message)); }

// From the stages' letters and then assignments: "kt top_k=3".
SamplingSettings parse(const std::string& text) {
  std::istringstream words(text);
  std::string word;
  words >> word;
  SamplingSettings settings{.stages = stages_from_letters(word)};
  while (words >> word) {
    const size_t equals = word.find('=');
    const auto setting = std::ranges::find(numeric_settings(), word.substr(0, equals), &NumericSetting::field);
    if (setting == numeric_settings().end()) throw Error("no setting for {}", word);
    setting->set(settings, std::stod(word.substr(equals + 1)));
  }
  return settings;
}

Sample sample_once(const SamplingSettings& settings, const std::vector<float>& logits,
                   const std::vector<Token>& prompt = {}) {
  return Sampler(settings, logits.size(), prompt).sample(logits);
}

// What the final draw chooses from, likeliest first.
std::vector<TokenLogprob> finalists(SamplingSettings settings, const std::vector<float>& logits,
                                    const std::vector<Token>& prompt = {}) {
  settings.n_probs = logits.size();
  settings.post_sampling_probs = true;
  return sample_once(settings, logits, prompt).top_logprobs;
}

std::vector<Token> tokens_of(const std::vector<TokenLogprob>& logprobs) {
  std::vector<Token> tokens(logprobs.size());
  std::ranges::transform(logprobs, tokens.begin(), &TokenLogprob::token);
  return tokens;
}

TEST(Settings, ParsesStages) {
  EXPECT_EQ(stages_from_list("penalties;dry;top_n_sigma;top_k;typ_p;top_p;min_p;xtc;temperature"),
            SamplingSettings().stages);
  EXPECT_THAT(stages_from_list("Top-K, nucleus;minp;temp;"), ElementsAre(kTopK, kTopP, kMinP, kTemperature));
  EXPECT_THAT(stages_from_names(std::vector<std::string>{"xtc", "typ"}), ElementsAre(kXtc, kTypical));
  EXPECT_THAT(stages_from_list(""), IsEmpty());
  EXPECT_EQ(stage_name(kTypical), "typ_p");
  EXPECT_THAT([] { stages_from_list("top_k;top_q"); }, refused("'top_q'"));
  EXPECT_THAT([] { stages_from_letters("kz"); }, refused("'z'"));
  EXPECT_THAT([] { stages_from_letters(std::string(33, 'k')); }, refused("more than 32"));
}

TEST(Settings, ClampsOrRefusesNumbers) {
  EXPECT_EQ(parse("k top_k=-1").top_k, 0);
  EXPECT_EQ(parse("k top_k=1e30").top_k, std::numeric_limits<int>::max());
  EXPECT_EQ(parse("k top_p=1.5").top_p, 1);
  EXPECT_GT(parse("k seed=1e19").seed, 0);
  EXPECT_THAT([] { parse("k top_k=2.5"); }, refused("top_k must be a whole number"));
  EXPECT_THAT([] { parse("k temperature=nan"); }, refused("temperature must be a finite number"));
  EXPECT_THAT([] { parse("k repeat_penalty=0"); }, refused("repeat_penalty must be from 0.001"));
  EXPECT_THAT([] { parse("k repeat_last_n=-1"); }, refused("repeat_last_n must be from 0 to 2147483647, not -1"));
}

TEST(Settings, EachRowHasItsOwnMember) {
  for (const NumericSetting& setting : numeric_settings()) {
    EXPECT_EQ(std::ranges::count(numeric_settings(), setting.member, &NumericSetting::member), 1) << setting.field;
  }
}

// Their probabilities are 0.6439, 0.2369, 0.0871 and 0.0321, and the entropy is 0.9475.
std::vector<float> four_logits() { return {2, 1, 0, -1}; }

TEST(Sampler, EachStageMakesItsCut) {
  const auto kept = [](const char* settings) { return tokens_of(finalists(parse(settings), four_logits())); };
  EXPECT_THAT(kept("k top_k=3"), ElementsAre(0, 1, 2));
  EXPECT_THAT(kept("p top_p=0.9"), ElementsAre(0, 1, 2));
  EXPECT_THAT(kept("p top_p=0"), ElementsAre(0));
  EXPECT_THAT(kept("m min_p=0.2"), ElementsAre(0, 1));
  EXPECT_THAT(kept("s top_n_sigma=1"), ElementsAre(0, 1));
  EXPECT_THAT(kept("y typical_p=0.2"), ElementsAre(1));
  EXPECT_THAT(kept("x xtc_probability=1"), ElementsAre(1, 2, 3));
  EXPECT_THAT(kept("x xtc_probability=1 min_keep=4"), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(kept("t temperature=0"), ElementsAre(0));
  EXPECT_THAT(kept("t temperature=1e-40"), ElementsAre(0));

  const auto heated = finalists(parse("t temperature=1 dynatemp_range=0.5"), four_logits());
  EXPECT_NEAR(1 / (heated[0].logprob - heated[1].logprob), 1.1835, 1e-4);
}

TEST(Sampler, SeedDecidesTheDraw) {
  EXPECT_EQ(sample_once(parse("k seed=42"), four_logits()).token, 1);
  // The draw is 0.796543, so these put the border between two tokens just above it and just below.
  const auto draw = [](float border) {
    return sample_once(parse("k top_k=0 seed=42"), {std::log(border), std::log(1 - border)}).token;
  };
  EXPECT_EQ(draw(0.796545F), 0);
  EXPECT_EQ(draw(0.796541F), 1);

  std::set<Token> unseeded;
  for (int i = 0; i < 10; ++i) unseeded.insert(sample_once({}, std::vector<float>(40)).token);
  EXPECT_GT(unseeded.size(), 1);
}

TEST(Sampler, ReportsRawLogprobs) {
  SamplingSettings settings = parse("t temperature=0");
  settings.logit_bias = {{.token = 0, .bias = LogitBias::kBan}};
  EXPECT_EQ(sample_once(settings, four_logits()).logprob, std::nullopt);
  settings.logprobs = true;
  EXPECT_THAT(sample_once(settings, four_logits()).top_logprobs, IsEmpty());
  EXPECT_NEAR(std::exp(sample_once(settings, four_logits()).logprob.value_or(0)), 0.2369, 1e-4);
  settings.n_probs = 9;
  const Sample sample = sample_once(settings, {2, 1, -kInfinity, 0, -1});
  ASSERT_THAT(tokens_of(sample.top_logprobs), ElementsAre(0, 1, 3, 4));
  EXPECT_NEAR(std::exp(sample.top_logprobs[0].logprob), 0.6439, 1e-4);
}

TEST(Sampler, RefusesUnsoundLogits) {
  for (const char* chain : {"kpt", "pt", "t temperature=0", "t mirostat=1"}) {
    for (const Token token : {0, 900, 999}) {
      for (const float bad : {std::nanf(""), kInfinity}) {
        std::vector<float> logits(1000);
        logits[token] = bad;
        EXPECT_THAT([&] { sample_once(parse(chain), logits); }, refused("the model gave token")) << chain;
      }
    }
    SamplingSettings settings = parse(chain);
    settings.logit_bias = {{.token = 1, .bias = LogitBias::kBan}, {.token = 1, .bias = 5}, {.token = 0, .bias = 5}};
    EXPECT_THAT([&] { sample_once(settings, {-kInfinity, 3}); }, refused("no token can be sampled")) << chain;
  }
  EXPECT_THAT([] { Sampler({}, 5, {}).sample(four_logits()); }, refused("4 logits"));
  EXPECT_THAT([] { Sampler({.logit_bias = {{5, 1}}}, 5, {}); }, refused("logit_bias: token 5"));
  EXPECT_THAT([] { Sampler({.logit_bias = {{1, kInfinity}}}, 5, {}); }, refused("logit_bias: token 1"));
  EXPECT_THAT([] { sample_once({}, four_logits(), {4}); }, refused("prompt: token 4"));
}

TEST(Sampler, DryStopsAtBreakers) {
  constexpr std::string_view kPieces[] = {"a", "b", "c", ".\n", "x<", "/", "p>"};
  SamplingSettings settings = parse("d dry_multiplier=1 dry_base=2 dry_allowed_length=1");
  settings.dry_sequence_breakers = {"\n", "</p>", ""};
  const auto encode = [](std::string_view text) {
    return text == "/p>" ? std::vector<Token>{5, 6} : std::vector<Token>(text.size());
  };
  resolve_dry_breakers(settings, kPieces, encode);
  const auto penalty = [&](const std::vector<Token>& prompt, Token token) {
    const auto logprobs = finalists(settings, std::vector<float>(std::size(kPieces)), prompt);
    return std::lround(logprobs[0].logprob - std::ranges::find(logprobs, token, &TokenLogprob::token)->logprob);
  };
  EXPECT_EQ(penalty({0, 0, 1, 2, 0, 0, 1}, 2), 4);
  EXPECT_EQ(penalty({0, 3, 1, 2, 0, 3, 1}, 2), 1);        // a token that holds a breaker cuts the repeat to 1
  EXPECT_EQ(penalty({0, 0, 1, 3, 0, 0, 1}, 3), 0);        // and is itself spared
  EXPECT_EQ(penalty({4, 5, 6, 1, 2, 4, 5, 6, 1}, 2), 1);  // a breaker of three tokens
  EXPECT_EQ(penalty({4, 5, 0, 1, 2, 4, 5, 0, 1}, 2), 8);  // only its start

  settings.dry_sequence_breakers.emplace_back(1024, 'x');
  EXPECT_THAT([&] { resolve_dry_breakers(settings, kPieces, encode); }, refused("dry_sequence_breakers"));
}

// record_llama_cpp.py made the file, and explains it.
TEST(Sampler, DrawsTheTokensOfLlamaCpp) {
  constexpr int kSize = 3000;
  const auto uniform = [](uint32_t stream, uint32_t token) {
    uint32_t value = (stream * kSize + token + 1) * 2654435761U;
    value = (value ^ value >> 15) * 2246822519U;
    return (value ^ value >> 13) * 0x1p-32;
  };
  std::ifstream file("sampling/llama_cpp_draws.txt");
  int cases = 0;
  for (std::string text, draws; std::getline(file, text, ':') && std::getline(file, draws); ++cases) {
    SamplingSettings settings = parse(text);
    settings.logit_bias = {{.token = 7, .bias = 9.5F}, {.token = 100, .bias = LogitBias::kBan}};
    std::vector<Token> tokens = {5, 17, 5, 17, 5};
    Sampler sampler(settings, kSize, tokens);
    std::vector<float> logits(kSize);
    std::string ours;
    for (int step = 0; step < 48; ++step) {
      for (Token token = 0; token < kSize; ++token) {
        logits[token] = 0.04 / (uniform(tokens.back() % 3, token) + 0.004) + 2 * uniform(step + 3, token) - 1;
      }
      ours += std::format(" {}", tokens.emplace_back(sampler.sample(logits).token));
    }
    EXPECT_EQ(ours, draws) << text;
  }
  EXPECT_EQ(cases, 29);
}

// The chain "ekpmt" with every logit written out and sorted.
std::vector<Token> naive_finalists(const SamplingSettings& settings, std::vector<float> logits,
                                   const std::vector<Token>& prompt) {
  for (const auto& [token, bias] : settings.logit_bias) logits[token] += bias;
  for (const Token token : std::set(prompt.begin(), prompt.end())) logits[token] -= settings.presence_penalty;
  std::vector<Token> tokens;
  for (Token token = 0; token < logits.size(); ++token) {
    if (std::isfinite(logits[token])) tokens.push_back(token);
  }
  std::ranges::stable_sort(tokens, std::greater(), [&](Token token) { return logits[token]; });
  if (settings.top_k > 0) tokens.resize(std::min<size_t>(tokens.size(), settings.top_k));

  const auto weight = [&](Token token) { return std::exp(static_cast<double>(logits[token] - logits[tokens[0]])); };
  double total = 0;
  for (const Token token : tokens) total += weight(token);
  size_t count = 1;
  for (double sum = weight(tokens[0]); count < tokens.size(); sum += weight(tokens[count++])) {
    RC_PRE(settings.top_p == 1 || std::abs(sum / total - settings.top_p) > 1e-4);  // rounding could go either way
    if (settings.top_p < 1 && sum / total >= settings.top_p) break;
    if (weight(tokens[count]) < settings.min_p) break;
  }
  tokens.resize(settings.temperature == 0 ? 1 : count);
  return tokens;
}

TEST(Sampler, ShortcutsAgreeWithSortingEverything) {
  EXPECT_TRUE(rc::check([] {
    std::mt19937 random(*rc::gen::resize(100, rc::gen::arbitrary<uint32_t>()));
    const auto below = [&](int end) { return static_cast<int>(random() % end); };
    // Multiples of a quarter add up exactly, and tie often.
    const auto quarters = [&] { return static_cast<float>(below(33) - 16) / 4; };
    const int size = 2 + below(999);
    const int impossible_percent = below(2) * below(100);
    std::vector<float> logits(size);
    for (float& logit : logits) logit = below(100) < impossible_percent ? -kInfinity : quarters();
    if (below(4) == 0) std::ranges::sort(logits);
    logits[0] = quarters();  // never banned

    SamplingSettings settings = parse("ekpmt");
    settings.top_k = *rc::gen::element(0, 1, 2, 40, 300, 2000);
    settings.top_p = *rc::gen::element(1.0F, 0.95F, 0.3F);
    settings.min_p = *rc::gen::element(0.0F, 0.05F);
    settings.temperature = *rc::gen::element(0.0F, 0.5F, 1.0F);
    settings.presence_penalty = quarters();
    for (int i = below(size); i > 0; --i) {
      settings.logit_bias.push_back({.token = 1 + below(size - 1), .bias = i % 2 ? quarters() : LogitBias::kBan});
    }
    std::vector<Token> prompt(below(64));
    for (Token& token : prompt) token = below(size);
    const std::vector<Token> expected = naive_finalists(settings, logits, prompt);
    RC_ASSERT(tokens_of(finalists(settings, logits, prompt)) == expected);
  }));
}

TEST(Sampler, ExtremeSettingsStillGiveAnAllowedToken) {
  std::mt19937 random(1);
  const std::vector<float> logits = {3e38F, -3e38F, 0, 1, 1, -kInfinity, 50, -200};
  for (int round = 0; round < 3000; ++round) {
    SamplingSettings settings = parse("edskypmxta");
    std::ranges::shuffle(settings.stages, random);
    for (const NumericSetting& setting : numeric_settings()) {
      if (random() % 3 == 0) setting.set(settings, random() % 2 ? setting.lowest : setting.highest);
    }
    settings.post_sampling_probs = random() % 2;
    const auto banned = static_cast<Token>(random() % logits.size());
    settings.logit_bias = {{.token = banned, .bias = LogitBias::kBan}};
    Sampler sampler(settings, logits.size(), {});
    for (int step = 0; step < 8; ++step) {
      const Sample sample = sampler.sample(logits);
      ASSERT_TRUE(sample.token != banned && std::isfinite(logits.at(sample.token))) << round;
      ASSERT_TRUE(std::isfinite(sample.logprob.value_or(0))) << round;
    }
  }
}

}  // namespace
}  // namespace brasa
