// Whole programs at each instruction set: against the scalar definitions, and against themselves run in other ways.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <deque>

#include "cpu/programs.h"
#include "ops/reference.h"

namespace brasa::cpu {
namespace {

using ops::Activation;
using Pairing = ops::Rope::Pairing;
using enum WeightType;

constexpr int kVocabulary = 101;
constexpr CacheTypes kIntegerCache = {.keys = CacheType::kI16, .values = CacheType::kI16};
constexpr CacheTypes kHalfCache = {.keys = CacheType::kF16, .values = CacheType::kF16};

// Tolerances are fractions of the expected logits' root mean square. A float is rounded by 6e-8 and a half by 5e-4;
// sums, exponentials of scores and the worst of many values each take a few times that.
constexpr double kFloatTolerance = 5e-5;
constexpr double kHalfTolerance = 1.5e-2;

bool all_finite(const Floats& values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

// Adds operations with random weights, whose outputs have a deviation near 1.
class RandomProgram : public TestProgram {
 public:
  Activation input(int width, float deviation = 1, WeightType type = kF32) {
    return embed(width, random.normals(kVocabulary * width, deviation), type);
  }

  // The epsilon is large enough to be missed.
  ops::Norm norm(int width, float gain = 1) {
    return {.weight = weight(width, random.uniforms(width, gain / 2, gain * 1.5F)), .epsilon = 0.01F};
  }
  ops::Weight bias(int width) { return weight(width, random.normals(width)); }
  ops::Weight matrix(Activation from, int rows, WeightType type = kF32) {
    return weight(width_of(from), random.normals(rows * width_of(from), 1 / std::sqrt(width_of(from))), type);
  }

  Activation project(Activation from, int width, WeightType type) {
    const Activation output = beside(from, width);
    ops.emplace_back(
        ops::Project{.input = from,
                     .norm = norm(width_of(from)),
                     .targets = {{.matrix = matrix(from, width, type), .bias = bias(width), .output = output}}});
    return output;
  }

  void add(Activation from, Activation residual, WeightType type) {
    ops.emplace_back(
        ops::ProjectAdd{.input = from, .matrix = matrix(from, width_of(residual), type), .residual = residual});
  }

  Activation gated(Activation from, const ops::Norm& input_norm, int width, WeightType gate, WeightType up) {
    const Activation output = beside(from, width);
    ops.emplace_back(ops::ProjectGated{.input = from,
                                       .norm = input_norm,
                                       .gate = matrix(from, width, gate),
                                       .up = matrix(from, width, up),
                                       .output = output});
    return output;
  }

  // The frequencies have few bits, so that angles are exact in single precision too.
  void set_rope(Pairing pairing, int pairs, float magnitude = 1) {
    rope = {.pairing = pairing, .magnitude = magnitude};
    for (int pair = 0; pair < pairs; ++pair) {
      rope.frequencies.push_back(std::ceil(1024 * std::pow(1000.0F, -1.0F * pair / pairs)) / 1024);
    }
  }

  // Scores get a deviation of `sharpness` from the norms, if there are any.
  Activation attend(Activation queries, Activation keys, Activation values, bool normed, float sharpness = 3) {
    ops::CacheKeysValues cache = {.layer = attention.layers++, .keys = keys, .values = values};
    const int width = attention.heads * attention.head_size;
    ops::Attend op = {
        .layer = cache.layer, .queries = queries, .gated = width_of(queries) > width, .output = beside(queries, width)};
    if (normed) {
      cache.key_norm = norm(attention.head_size);
      op.query_norm = norm(attention.head_size, sharpness);
    }
    ops.insert(ops.end(), {cache, op});
    return op.output;
  }

  // source(width) makes each input. Decays are slow, so that a token is felt long after.
  Activation recur(const auto& source) {
    const auto [layers, key_heads, heads, size, taps] = delta_net;
    const ops::DeltaNet op = {.layer = delta_net.layers++,
                              .mixed = source(delta_net.channels()),
                              .gate = source(heads * size),
                              .alpha = source(heads),
                              .beta = source(heads),
                              .conv = weight(taps, random.normals(taps * delta_net.channels(), 0.5F)),
                              .decay_rate = weight(heads, random.uniforms(heads, -0.1F, -0.01F)),
                              .alpha_bias = bias(heads),
                              .output_norm = norm(size),
                              .output = activation(heads * size)};
    ops.emplace_back(op);
    return op.output;
  }

  int width_of(Activation of) const { return (*this)[of].width; }
  Activation beside(Activation other, int width) { return activation(width, (*this)[other].rows); }

  Random random;
};

// Two DeltaNet layers, two of attention and a feed-forward one. The last computes queries for the outputs alone.
RandomProgram hybrid_model(bool quantize) {
  const auto type = [&](WeightType wanted) { return quantize ? wanted : kF32; };
  RandomProgram model;
  model.attention = {.heads = 6, .kv_heads = 2, .head_size = 16};
  model.delta_net = {.key_heads = 1, .value_heads = 2, .head_size = 32, .conv_taps = 4};
  model.set_rope(Pairing::kHalves, 4);
  Activation residual = model.input(32, 1, type(kQ8_0));
  for (const bool last : {false, true}) {
    const auto project = [&](int width) { return model.project(residual, width, type(kQ8_0)); };
    model.add(model.recur(project), residual, type(kQ5_1));
    const Activation keys = project(32);
    const Activation values = project(32);
    if (last) residual = model.select(residual);
    model.add(model.attend(project(2 * 96), keys, values, true, 2), residual, type(kQ4_0));
  }
  model.add(model.gated(residual, model.norm(32), 256, type(kQ5_0), type(kF16)), residual, type(kQ4_K));
  model.logits = model.project(residual, kVocabulary, type(kBF16));
  return model;
}

// A sequence of random tokens and the logits that the scalar definitions give it.
class Reference {
 public:
  Reference(const ops::Program& program, int length)
      : program_(program),
        tokens_(Random().tokens(length, kVocabulary)),
        logits_(ops::run_reference(program, tokens_)) {}

  void expect(const RunOptions& options = {}, double tolerance = kFloatTolerance) const {
    const size_t width = program_.vocabulary_size();
    const auto expected = std::span(logits_).last(std::min<size_t>(options.outputs, tokens_.size()) * width);
    const double typical =
        std::sqrt(std::inner_product(logits_.begin(), logits_.end(), logits_.begin(), 0.0) / logits_.size());
    ASSERT_GT(typical, 0);
    for (const Kernels* kernels : supported_kernels()) {
      const Floats actual = run_sequence(program_, *kernels, tokens_, options);
      ASSERT_EQ(actual.size(), expected.size());
      for (size_t i = 0; i < actual.size(); ++i) {
        ASSERT_NEAR(actual[i], expected[i], tolerance * typical)
            << std::format("{}, {} threads, chunks of {}: output {}, column {}", kernels->name, options.threads,
                           options.chunk, i / width, i % width);
      }
    }
  }

 private:
  const ops::Program& program_;
  std::vector<Token> tokens_;
  Floats logits_;
};

// ---- Each operation against its definition ----

TEST(Embed, ReadsEveryWeightFormat) {
  for (const WeightFormat& format : weight_formats()) {
    SCOPED_TRACE(format.name);
    RandomProgram program;
    program.logits = program.select(program.input(256, 1, format.type));
    Reference(program, 9).expect({.threads = 2}, 0);
  }
}

TEST(Projections, TakeAnyWidthWithBiasesAndNorms) {
  for (const int width : {1, 15, 33, 100}) {
    SCOPED_TRACE(width);
    RandomProgram program;
    const Activation residual = program.input(width);
    const Activation hidden = program.gated(residual, program.norm(width), 2 * width + 3, kF32, kF16);
    program.ops.emplace_back(ops::ProjectAdd{
        .input = hidden, .matrix = program.matrix(hidden, width), .bias = program.bias(width), .residual = residual});
    program.logits = program.project(program.select(residual), width + 37, kBF16);
    const Reference reference(program, 23);
    reference.expect({.chunk = 1});
    reference.expect({.threads = 3});
  }
}

// The norm's weights differ only in sign, so the normed input still fits 8 bits and only floats are rounded.
TEST(Projections, MixWeightFormatsOnOneInput) {
  constexpr int kWidth = 512;
  RandomProgram program;
  const Activation input = program.embed(kWidth, program.random.codes(kVocabulary * kWidth));
  Floats signs(kWidth);
  for (float& sign : signs) sign = program.random.sign();
  ops::Project project = {.input = input, .norm = {.weight = program.weight(kWidth, signs), .epsilon = 1e-6F}};
  std::vector<Activation> outputs = {program.gated(input, project.norm, 45, kQ6_K, kQ5_0),
                                     program.gated(input, project.norm, 33, kF16, kQ4_K)};
  int rows = 3;
  for (const WeightFormat& format : weight_formats()) {
    outputs.push_back(program.activation(rows));
    project.targets.push_back({.matrix = program.matrix(input, rows, format.type), .output = outputs.back()});
    if (rows % 2 == 0) project.targets.back().bias = program.bias(rows);
    rows += 7;
  }
  program.ops.emplace_back(project);
  const Activation total = program.input(40);
  for (const Activation output : outputs) program.add(output, total, kF32);
  program.logits = program.select(total);
  const Reference reference(program, 13);
  reference.expect({.chunk = 1});
  reference.expect({.threads = 3});
}

TEST(Projections, GateByValuesWhoseExponentialOverflows) {
  RandomProgram program;
  const Activation input = program.input(40);
  program.logits = program.select(program.gated(input, program.norm(40, 200), 40, kF32, kF32));
  Reference(program, 9).expect();
}

struct AttentionCase {
  const char* name;
  int kv_heads = 2;
  int group = 1;
  int head_size = 16;
  int length = kPageTokens + 7;
  Pairing pairing = Pairing::kHalves;
  int rotated = head_size;
  float magnitude = 1;
  bool normed = false;
  bool gated = false;
  float sharpness = 3;  // the deviation of the scores: a few positions get most of the weight
};

RandomProgram attention_program(const AttentionCase& test, ops::Rows rows = ops::Rows::kAll) {
  RandomProgram program;
  program.attention = {.heads = test.kv_heads * test.group, .kv_heads = test.kv_heads, .head_size = test.head_size};
  program.set_rope(test.pairing, test.rotated / 2, test.magnitude);
  const int width = test.kv_heads * test.head_size;
  Activation queries = program.input(width * test.group * (test.gated ? 2 : 1), test.sharpness);
  if (rows == ops::Rows::kOutputs) queries = program.select(queries);
  const Activation keys = program.input(width);
  const Activation output = program.attend(queries, keys, program.input(width), test.normed, test.sharpness);
  program.logits = rows == ops::Rows::kAll ? program.select(output) : output;
  return program;
}

class Attends : public testing::TestWithParam<AttentionCase> {};

TEST_P(Attends, AsDefined) {
  const RandomProgram program = attention_program(GetParam());
  const Reference reference(program, GetParam().length);
  reference.expect();
  reference.expect({.chunk = 1});
  reference.expect({.threads = 2, .chunk = 37});
  reference.expect({.cache = kHalfCache}, kHalfTolerance);
  reference.expect({.chunk = 1, .cache = kHalfCache}, kHalfTolerance);
  reference.expect({.chunk = 5, .cache = {.keys = CacheType::kF16, .values = CacheType::kF32}}, kHalfTolerance);
  // A weighted mean of values is off by no more than the largest of them is: 2⁻¹¹ of a few deviations.
  reference.expect({.chunk = 5, .cache = {.keys = CacheType::kF32, .values = CacheType::kF16}}, 0x1p-11 * 10);
  // Integers are held to the bounds of halves.
  reference.expect({.cache = kIntegerCache}, kHalfTolerance);
  reference.expect({.chunk = 1, .cache = kIntegerCache}, kHalfTolerance);
  reference.expect({.chunk = 5, .cache = {.keys = CacheType::kI16, .values = CacheType::kF16}}, kHalfTolerance);
  reference.expect({.chunk = 5, .cache = {.keys = CacheType::kF32, .values = CacheType::kI16}}, 0x1p-11 * 10);
}

const AttentionCase kAttentionCases[] = {
    {.name = "Plain"},
    {.name = "NoRotation", .rotated = 0},
    {.name = "AdjacentPairs", .group = 3, .head_size = 48, .pairing = Pairing::kAdjacent},
    {.name = "SomeAdjacentPairs", .head_size = 80, .pairing = Pairing::kAdjacent, .rotated = 22, .magnitude = 1.2F},
    {.name = "SomeHalves", .group = 4, .head_size = 64, .rotated = 22, .magnitude = 0.8F},
    {.name = "Normed", .kv_heads = 1, .group = 8, .head_size = 128, .normed = true},
    {.name = "Gated", .kv_heads = 3, .group = 3, .head_size = 48, .gated = true},
    {.name = "NormedAndGated", .group = 2, .head_size = 256, .rotated = 64, .normed = true, .gated = true},
    {.name = "GroupLargerThanATile", .kv_heads = 1, .group = 64},
    {.name = "OneWholeSegment", .length = kSegmentTokens},
    {.name = "OnePastASegment", .kv_heads = 1, .group = 3, .head_size = 80, .length = kSegmentTokens + 1},
    {.name = "ThreeSegments", .group = 2, .length = 2 * kSegmentTokens + kPageTokens + 3, .gated = true},
};
INSTANTIATE_TEST_SUITE_P(, Attends, testing::ValuesIn(kAttentionCases),
                         [](const auto& test) { return std::string(test.param.name); });

// A score's rounding grows with the score, and goes into the weight whole.
TEST(Attend, TakesScoresWhoseExponentialOverflows) {
  const RandomProgram program = attention_program({.kv_heads = 1, .sharpness = 120});
  Reference(program, 2 * kSegmentTokens + 9).expect({}, 40 * kFloatTolerance);
}

// Queries parallel to their keys make the largest scores, and equal weights on equal values the largest sums.
TEST(Attend, FillsIntegerSumsWithoutOverflow) {
  for (const int size : {16, 256}) {
    RandomProgram program;
    program.attention = {.heads = 1, .kv_heads = 1, .head_size = size};
    Floats table(kVocabulary * size, 1.0F);
    for (int i = 0; i < size; ++i) table[i] = -1;  // token 0, which a wrapped score would make the favourite
    const Activation same = program.embed(size, table);
    program.logits = program.select(program.attend(same, same, same, false));
    Reference(program, kSegmentTokens + 9).expect({.cache = kIntegerCache}, 0x1p-11 * 10);
  }
}

TEST(Attend, StaysFiniteOnKeysAndValuesTooLargeForHalves) {
  RandomProgram program;
  program.attention = {.heads = 1, .kv_heads = 1, .head_size = 16};
  const Activation large = program.input(16, 1e5F);
  program.logits = program.select(program.attend(program.input(16), large, large, false));
  for (const Kernels* kernels : supported_kernels()) {
    EXPECT_TRUE(all_finite(run_sequence(program, *kernels, Random().tokens(9, kVocabulary), {.cache = kHalfCache})))
        << kernels->name;
  }
}

// With more threads than tiles, each tile is split by segment, and the partials do not fit the scratch at once.
TEST(Attend, MergesSplitTilesOverSeveralWaves) {
  const RandomProgram program = attention_program({.kv_heads = 1, .group = 4});
  Reference(program, 4 * kSegmentTokens + 50).expect({.threads = 32});
}

TEST(DeltaNet, RecursAsDefined) {
  const ops::DeltaNetShape shapes[] = {{.key_heads = 2, .value_heads = 4, .head_size = 32, .conv_taps = 4},
                                       {.key_heads = 2, .value_heads = 4, .head_size = 128, .conv_taps = 4},
                                       {.key_heads = 3, .value_heads = 3, .head_size = 96, .conv_taps = 2}};
  for (const auto& shape : shapes) {
    SCOPED_TRACE(shape.head_size);
    RandomProgram program;
    program.delta_net = shape;
    program.logits = program.select(program.recur([&](int width) { return program.input(width); }));
    const Reference reference(program, 41);
    reference.expect();
    reference.expect({.chunk = 1});
    reference.expect({.threads = 3, .chunk = 2});
  }
}

// Small inputs meet the epsilon under the length of a key; large ones overflow the exponentials of the gates.
TEST(DeltaNet, TakesVerySmallAndVeryLargeInputs) {
  for (const float deviation : {1e-3F, 100.0F}) {
    SCOPED_TRACE(deviation);
    RandomProgram program;
    program.delta_net = {.key_heads = 1, .value_heads = 2, .head_size = 32, .conv_taps = 4};
    program.logits = program.select(program.recur([&](int width) { return program.input(width, deviation); }));
    Reference(program, 41).expect();
  }
}

TEST(Backend, RunsAHybridModelForAnyNumberOfOutputs) {
  const RandomProgram model = hybrid_model(false);
  const Reference reference(model, kSegmentTokens + 20);
  for (const int outputs : {0, 1, 30, kSegmentTokens + 20}) {
    SCOPED_TRACE(outputs);
    reference.expect({.threads = 2, .chunk = 90, .outputs = outputs});
  }
}

// ---- The same tokens give the same bits ----

// Runs texts through one back end in random batches, and resumes some of them from snapshots as well.
class Traffic {
 public:
  struct Text {
    std::vector<Token> tokens;
    Floats logits;
  };

  Traffic(const ops::Program& program, const Kernels& kernels, CacheTypes cache, int threads, unsigned seed)
      : backend_(program, {.batch_tokens = kBatchTokens, .batch_outputs = kBatchTokens}, cache, kernels, threads),
        random_(seed) {
    backend_.load(kPages, kStates);
    soil(backend_, kPages, kStates);
  }

  // Pages and states keep what an earlier call left in them.
  void expect_same_logits(std::span<const Text> texts) {
    free_pages_ = shuffled_ids(kPages);
    free_states_ = shuffled_ids(kStates);
    for (const Text& text : texts) streams_.push_back(start(text, 0, {}, take(free_states_)));
    while (!streams_.empty() && !testing::Test::HasFailure()) step();
  }

 private:
  static constexpr int kBatchTokens = 200;
  static constexpr int kStates = 8;
  static constexpr int kPages = 10 * kStates;

  struct Stream {
    const Text* text;
    int position;
    std::vector<PageId> pages;
    StateId state;
    std::vector<Batch::Snapshot> snapshots;
  };

  std::vector<int32_t> shuffled_ids(int count) {
    std::vector<int32_t> ids(count);
    std::iota(ids.begin(), ids.end(), 0);
    random_.shuffle(ids);
    return ids;
  }

  static int32_t take(std::vector<int32_t>& ids) {
    const int32_t id = ids.at(ids.size() - 1);
    ids.pop_back();
    return id;
  }

  // Shares the parent's full pages, and copies the one that is partly filled.
  Stream start(const Text& text, int position, std::span<const PageId> parent, StateId state) {
    Stream stream = {.text = &text, .position = position, .state = state};
    const int shared = position / kPageTokens;
    for (int page = 0; page * kPageTokens < std::ssize(text.tokens); ++page) {
      stream.pages.push_back(page < shared ? parent[page] : take(free_pages_));
    }
    if (position % kPageTokens != 0) {
      std::ranges::copy(backend_.page(parent[shared]), backend_.page(stream.pages[shared]).begin());
    }
    return stream;
  }

  Batch::Sequence next_chunk(Stream& stream, int room) {
    constexpr int kLongest[] = {1, 4, 20, kBatchTokens};
    const auto rest = std::span(stream.text->tokens).subspan(stream.position);
    const int count =
        random_.between(1, std::min({kLongest[random_.between(0, 3)], room, static_cast<int>(rest.size())}));
    stream.snapshots.clear();
    for (int done = 0; done < count && !free_states_.empty() && random_.between(0, 7) < (done > 0 ? 4 : 1);) {
      done = random_.between(done + 1, count);
      stream.snapshots.push_back({.tokens = done, .state = take(free_states_)});
    }
    return {.tokens = rest.first(count),
            .position = stream.position,
            .pages = stream.pages,
            .state = stream.state,
            .outputs = std::clamp(random_.between(-count / 2, 2 * count), 0, count),
            .snapshots = stream.snapshots};
  }

  void step() {
    random_.shuffle(streams_);
    const int wanted = random_.between(1, static_cast<int>(streams_.size()));
    Batch batch;
    for (int i = 0, room = kBatchTokens; i < wanted && room > 0; ++i) {
      batch.sequences.push_back(next_chunk(streams_[i], room));
      room -= static_cast<int>(batch.sequences.back().tokens.size());
    }
    std::span<const float> logits = backend_.run(batch);
    for (size_t i = 0; i < batch.sequences.size(); ++i) {
      const Batch::Sequence& sequence = batch.sequences[i];
      const Text& text = *streams_[i].text;
      const int end = streams_[i].position += static_cast<int>(sequence.tokens.size());
      const auto expected = std::span(text.logits).first(end * kVocabulary).last(sequence.outputs * kVocabulary);
      ASSERT_GE(logits.size(), expected.size());
      ASSERT_TRUE(same_bits(logits.first(expected.size()), expected))
          << std::format("positions {} to {}, sequence {} of {}", sequence.position, end, i, batch.sequences.size());
      logits = logits.subspan(expected.size());
      for (const auto& snapshot : sequence.snapshots) {
        streams_.push_back(start(text, sequence.position + snapshot.tokens, sequence.pages, snapshot.state));
      }
    }
    ASSERT_TRUE(logits.empty());
    std::erase_if(streams_, [](const Stream& stream) { return stream.position == stream.text->tokens.size(); });
  }

  Backend backend_;
  Random random_;
  std::vector<PageId> free_pages_;
  std::vector<StateId> free_states_;
  std::deque<Stream> streams_;  // a batch points into them while more are added
};

// Rounding activations to 8 bits could hide a difference in the last bit, so one of the models has none of that.
TEST(SameBits, WhateverTheBatchesThreadsPagesAndSnapshots) {
  unsigned seed = 0;
  for (const auto& [quantize, cache] :
       {std::pair{false, RunOptions().cache}, {false, kIntegerCache}, {true, kHalfCache}}) {
    const RandomProgram model = hybrid_model(quantize);
    const RunOptions alone = {.cache = cache};
    for (const Kernels* kernels : supported_kernels()) {
      std::vector<Traffic::Text> texts;
      for (const int length : {2 * kSegmentTokens + 30, kPageTokens + 1, 2}) {
        const auto tokens = Random(length).tokens(length, kVocabulary);
        texts.push_back({tokens, run_sequence(model, *kernels, tokens, alone)});
        ASSERT_TRUE(all_finite(texts.back().logits));
      }
      for (const int threads : {1, 2, 7, 32}) {
        SCOPED_TRACE(std::format("{}, {} threads, seed {}", kernels->name, threads, ++seed));
        Traffic traffic(model, *kernels, alone.cache, threads, seed);
        traffic.expect_same_logits(texts);
        traffic.expect_same_logits(std::span(texts).subspan(1));
        if (HasFailure()) return;
      }
    }
  }
}

// One thread splits no tile. With more, each of these tiles has more partials than two waves hold.
TEST(SameBits, WhenOneTileSpansSeveralWaves) {
  const RandomProgram program = attention_program({.kv_heads = 1, .group = 64}, ops::Rows::kOutputs);
  const auto tokens = Random().tokens(70 * kSegmentTokens + 1, kVocabulary);
  for (const Kernels* kernels : supported_kernels()) {
    const Floats whole = run_sequence(program, *kernels, tokens, {.chunk = 1000, .outputs = 2});
    const Floats split = run_sequence(program, *kernels, tokens, {.threads = 2, .chunk = 1000, .outputs = 2});
    EXPECT_TRUE(all_finite(whole) && same_bits(split, whole)) << kernels->name;
  }
}

// ---- Refusals ----

auto throws(const char* text) { return testing::ThrowsMessage<Error>(testing::HasSubstr(text)); }

TEST(Backend, RefusesABatchBeyondItsPlanAndRunsTheNext) {
  const RandomProgram model = hybrid_model(false);
  Backend backend(model, {.batch_tokens = 4, .batch_outputs = 2}, RunOptions().cache, choose_kernels(), 1);
  backend.load(1, 1);
  const std::vector<Token> tokens = {1, 2, 3, 4, 5};
  const PageId pages[] = {0};
  const auto run = [&](int count, int outputs) {
    return backend.run({{{.tokens = std::span(tokens).first(count), .pages = pages, .state = 0, .outputs = outputs}}});
  };
  EXPECT_THAT([&] { run(5, 1); }, throws("5 tokens"));
  EXPECT_THAT([&] { run(4, 3); }, throws("3 outputs"));
  EXPECT_TRUE(same_bits(run(4, 2), run_sequence(model, choose_kernels(), std::span(tokens).first(4), {.outputs = 2})));
}

TEST(Backend, RefusesHeadSizesThatTheKernelsCannotRun) {
  const std::vector<Token> tokens = {0};
  EXPECT_THAT([&] { run_sequence(attention_program({.head_size = 24}), choose_kernels(), tokens); },
              throws("attention heads of size 24"));
  RandomProgram program;
  program.delta_net = {.key_heads = 1, .value_heads = 1, .head_size = 48, .conv_taps = 4};
  program.logits = program.select(program.recur([&](int width) { return program.input(width); }));
  EXPECT_THAT([&] { run_sequence(program, choose_kernels(), tokens); }, throws("DeltaNet heads of size 48"));
}

}  // namespace
}  // namespace brasa::cpu
