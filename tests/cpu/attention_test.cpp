// Attention at each instruction set: against its definition, in every cache type, and far into a context.
#include <gtest/gtest.h>

#include <array>

#include "backends/cpu/cache_layout.h"
#include "cpu/random_program.h"

namespace brasa::cpu {
namespace {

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
    const Reference reference(program, kSegmentTokens + 9);
    reference.expect({.cache = kIntegerCache}, 0x1p-11 * 10);
    reference.expect({.cache = {.keys = CacheType::kQ8_0, .values = CacheType::kQ8_0}}, kHalfTolerance);
    reference.expect({.cache = {.keys = CacheType::kF32, .values = CacheType::kQ8_0}}, kHalfTolerance);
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

// ---- Cache types ----

double relative_error(Floats actual, const Floats& expected) {
  std::ranges::transform(actual, expected, actual.begin(), std::minus());
  return root_mean_square(actual) / root_mean_square(expected);
}

// By CacheType: the relative error that llama.cpp's quantizer of that name leaves in normally distributed values.
// i16 is held to f16's.
constexpr std::array<float, kCacheFormats.size()> kPeerErrors = {2.1e-4, 2.1e-4, 0,     1.7e-3, 5.4e-3,
                                                                 0.038,  0.043,  0.078, 0.086,  0.079};

// One key-value head, whose queries, keys and values are rows of three tables.
struct Tables {
  Tables(int size, int heads, float sharpness)
      : head_size(size),
        group(heads),
        queries(Random(1).normals(kVocabulary * heads * size, sharpness)),
        keys(Random(2).normals(kVocabulary * size)),
        values(Random(3).normals(kVocabulary * size)) {}

  RandomProgram program(const ops::Rope& rope = {}) const {
    RandomProgram program;
    program.attention = {.heads = group, .kv_heads = 1, .head_size = head_size};
    program.rope = rope;
    const Activation selected = program.select(program.embed(group * head_size, queries));
    const Activation all_keys = program.embed(head_size, keys);
    program.logits = program.attend(selected, all_keys, program.embed(head_size, values), false);
    return program;
  }

  // As in real models, one channel is far larger than the rest. Without the rotation it would cost them all precision.
  void add_outliers() {
    for (Floats* table : {&keys, &values}) {
      for (size_t at = 5; at < table->size(); at += head_size) (*table)[at] = std::round(std::sqrt(head_size));
    }
  }

  // What llama.cpp's types would do to them. It rounds queries to q8_0 for quantized keys.
  void add_rounding_errors(CacheTypes types) {
    Random random(4);
    const CacheType query_type = cache_format(types.keys).is_quantized ? CacheType::kQ8_0 : types.keys;
    for (const auto& [table, type] : {std::pair{&queries, query_type}, {&keys, types.keys}, {&values, types.values}}) {
      const float deviation = kPeerErrors[static_cast<int>(type)] * root_mean_square(*table);
      if (deviation == 0) continue;
      std::ranges::transform(*table, random.normals(table->size(), deviation), table->begin(), std::plus());
    }
  }

  int head_size;
  int group;
  Floats queries;
  Floats keys;
  Floats values;
};

// Each token once, so that rounding errors are independent.
void expect_no_more_error_than_the_peer(int head_size, CacheTypes types) {
  std::vector<Token> tokens(kVocabulary);
  std::iota(tokens.begin(), tokens.end(), 0);
  Tables tables(head_size, 7, 1);
  tables.add_outliers();
  const RandomProgram program = tables.program();
  const Floats exact = run_sequence(program, choose_kernels(), tokens);
  tables.add_rounding_errors(types);
  const double peer = relative_error(run_sequence(tables.program(), choose_kernels(), tokens), exact);
  // Two draws of the errors differ by a few percent, and 16-bit types also round the weights.
  const double bound = 1.1 * peer + 2e-4;
  for (const Kernels* kernels : supported_kernels()) {
    const Floats actual = run_sequence(program, *kernels, tokens, {.cache = types});
    const std::string name =
        std::format("{}/{}, size {}, {}", name_of(types.keys), name_of(types.values), head_size, kernels->name);
    EXPECT_LE(relative_error(actual, exact), bound) << name;
    EXPECT_TRUE(same_bits(run_sequence(program, *kernels, tokens, {.chunk = 1, .cache = types}), actual)) << name;
  }
}

TEST(CacheTypes, InAnyPairingLoseNoMoreThanThoseOfLlamaCpp) {
  for (const CacheFormat& keys : kCacheFormats) {
    for (const CacheFormat& values : kCacheFormats) {
      expect_no_more_error_than_the_peer(64, {.keys = keys.type, .values = values.type});
    }
  }
}

TEST(CacheTypes, TakeHeadsOfAnySize) {
  for (const CacheFormat& format : kCacheFormats) {
    for (const int size : {16, 80, 128, 192, 256}) {
      expect_no_more_error_than_the_peer(size, {.keys = format.type, .values = format.type});
    }
  }
}

// As the biases of Qwen2's keys make them.
TEST(CacheTypes, LoseLittleToWhatKeysHaveInCommon) {
  Tables tables(128, 4, 1);
  const Floats common = Random(5).normals(128, 5);
  for (size_t at = 0; at < tables.keys.size(); ++at) tables.keys[at] += common[at % common.size()];
  const auto tokens = Random().tokens(kSegmentTokens + kPageTokens + 9, kVocabulary);
  const RandomProgram program = tables.program();
  const Floats exact = run_sequence(program, choose_kernels(), tokens, {.outputs = 50});
  for (const CacheType type : {CacheType::kQ8_0, CacheType::kQ5_1, CacheType::kQ4_0}) {
    const CacheTypes types = {.keys = type, .values = CacheType::kF32};
    Tables rounded = tables;
    rounded.add_rounding_errors(types);
    const double peer =
        relative_error(run_sequence(rounded.program(), choose_kernels(), tokens, {.outputs = 50}), exact);
    for (const Kernels* kernels : supported_kernels()) {
      EXPECT_LT(relative_error(run_sequence(program, *kernels, tokens, {.outputs = 50, .cache = types}), exact),
                peer / 2)
          << name_of(type) << ", " << kernels->name;
    }
  }
}

TEST(CacheTypes, TakeNoMoreBytesThanThoseOfLlamaCpp) {
  for (const CacheFormat& format : std::span(kCacheFormats).subspan(1)) {
    for (const int size : {64, 128, 256}) {
      for (const Side side : {Side::kKeys, Side::kValues}) {
        EXPECT_LE(head_bytes(format.type, side, size), kPageTokens * size / 32 * format.block_bits / 8) << format.name;
      }
    }
  }
}

TEST(CacheTypes, KeepZerosHugeValuesAndFaultsApart) {
  const std::vector<Token> tokens = {0, 1, 2};
  for (const CacheFormat& format : kCacheFormats) {
    for (const Kernels* kernels : supported_kernels()) {
      SCOPED_TRACE(std::format("{}, {}", format.name, kernels->name));
      const auto last_output = [&](Floats Tables::* table, float factor) {
        Tables tables(64, 1, 1);
        for (float& value : tables.*table) value *= factor;
        return run_sequence(tables.program(), *kernels, tokens,
                            {.outputs = 1, .cache = {.keys = format.type, .values = format.type}});
      };
      EXPECT_EQ(last_output(&Tables::values, 0), Floats(64, 0));
      for (const auto table : {&Tables::queries, &Tables::keys, &Tables::values}) {
        EXPECT_TRUE(all_finite(last_output(table, 0)));
        EXPECT_TRUE(all_finite(last_output(table, 1e6F)));
        EXPECT_FALSE(all_finite(last_output(table, NAN)));
      }
    }
  }
}

// ---- Long contexts ----

// The definition, for the last token alone.
Floats attend_from_last(const Tables& tables, const ops::Rope& rope, std::span<const Token> tokens) {
  const size_t size = tables.head_size;
  const size_t pairs = rope.frequencies.size();
  const auto query = std::span(tables.queries).subspan(tokens.back() * size, size);
  std::vector<double> weights(kVocabulary);  // positions with one token have one value
  for (size_t position = 0; position < tokens.size(); ++position) {
    const float* key = &tables.keys[tokens[position] * size];
    double score = std::inner_product(query.begin() + 2 * pairs, query.end(), key + 2 * pairs, 0.0);
    for (size_t x = 0, y = pairs; x < pairs; ++x, ++y) {
      const double angle = static_cast<double>(tokens.size() - 1 - position) * rope.frequencies[x];
      score += (query[x] * key[x] + query[y] * key[y]) * std::cos(angle) +
               (query[x] * key[y] - query[y] * key[x]) * std::sin(angle);
    }
    weights[tokens[position]] += std::exp(score / std::sqrt(size));
  }
  const double total = std::reduce(weights.begin(), weights.end());
  Floats output(size);
  for (size_t at = 0; at < tables.values.size(); ++at)
    output[at % size] += weights[at / size] / total * tables.values[at];
  return output;
}

// The heads of Qwen3.5-9B and MiniMax M2.
TEST(Attend, IsRightAtTheEndOfALongContext) {
  for (const auto& [length, head_size, base] : {std::tuple{131072, 256, 1e7}, {196608, 128, 5e6}}) {
    SCOPED_TRACE(length);
    ops::Rope rope;
    for (int pair = 0; pair < 32; ++pair) rope.frequencies.push_back(std::pow(base, -pair / 32.0));
    const Tables tables(head_size, 1, 4);
    const auto tokens = Random().tokens(length, kVocabulary);
    const Floats expected = attend_from_last(tables, rope, tokens);
    const auto error = [&](CacheTypes types) {
      const RunOptions options = {.threads = 2, .chunk = 4096, .outputs = 1, .cache = types};
      return relative_error(run_sequence(tables.program(rope), choose_kernels(), tokens, options), expected);
    };
    // A score, of a few deviations, takes the relative error of its key into the weight.
    EXPECT_LT(error(RunOptions().cache), kFloatTolerance);
    EXPECT_LT(error(kIntegerCache), 4 * kPeerErrors[static_cast<int>(CacheType::kI16)]);
    EXPECT_LT(error({.keys = CacheType::kQ8_0, .values = CacheType::kQ8_0}),
              4 * kPeerErrors[static_cast<int>(CacheType::kQ8_0)]);
  }
}

}  // namespace
}  // namespace brasa::cpu
