#include "weights/quantize.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>

#include "support/temporary_folder.h"

namespace brasa {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

std::vector<WeightFormat> written_formats() {
  std::vector<WeightFormat> formats(weight_formats().begin(), weight_formats().end());
  std::erase_if(formats, [](const WeightFormat& format) { return format.quantize == nullptr; });
  return formats;
}

std::vector<float> round_trip(const WeightFormat& format, std::vector<float> values) {
  std::vector<std::byte> blocks(format.bytes(values.size()));
  format.quantize(values, blocks.data());
  format.dequantize(blocks.data(), values);
  return values;
}

TEST(Formats, KeepZerosAndVanishingValuesAtZero) {
  for (const WeightFormat& format : written_formats()) {
    for (const float value : {0.0F, -0.0F, FLT_TRUE_MIN, -FLT_MIN, 1e-20F}) {
      for (const float result : round_trip(format, std::vector(256, value))) {
        ASSERT_LE(std::abs(result), 2 * std::abs(value)) << format.name;
      }
    }
  }
}

TEST(Formats, KeepConstantsAndLoneOutliers) {
  for (const WeightFormat& format : written_formats()) {
    for (const float value : {-3000.0F, -0.02F, 0.02F, 1.0F, 3000.0F}) {
      // MXFP4 has no scale between two powers of two, so it is only as exact as its one bit of mantissa.
      const float tolerance = format.type == WeightType::kMXFP4 ? 0.2F : 0.02F;
      const auto near_value = testing::FloatNear(value, std::abs(value) * tolerance);
      EXPECT_THAT(round_trip(format, std::vector(256, value)), testing::Each(near_value)) << format.name;
      std::vector lone(256, 0.0F);
      lone[77] = value;
      EXPECT_THAT(round_trip(format, lone)[77], near_value) << format.name;
    }
  }
}

TEST(Formats, SaturateOnHugeValues) {
  for (const WeightFormat& format : written_formats()) {
    for (const float sign : {-1.0F, 1.0F}) {
      for (const float result : round_trip(format, std::vector(256, sign * FLT_MAX))) {
        ASSERT_TRUE(std::isfinite(result) && sign * result >= 65504) << format.name << " " << result;
      }
    }
  }
}

TEST(Formats, FiniteValuesStayFinite) {
  EXPECT_TRUE(rc::check([] {
    const auto words = *rc::gen::container<std::vector<uint32_t>>(256, rc::gen::arbitrary<uint32_t>());
    std::vector<float> values;
    for (const uint32_t word : words) {
      const auto value = std::bit_cast<float>(word);
      values.push_back(std::isfinite(value) ? value : 0);
    }
    for (const WeightFormat& format : written_formats()) {
      RC_ASSERT(std::ranges::all_of(round_trip(format, values), [](float value) { return std::isfinite(value); }));
    }
  }));
}

TEST(Recipes, AreFoundInAnyCaseAndByAlias) {
  EXPECT_EQ(recipe_named("q4_k_s").name, "Q4_K_S");
  EXPECT_EQ(recipe_named("Q4_K").name, "Q4_K_M");
  EXPECT_EQ(recipe_named("q3_k").name, "Q3_K_M");
  EXPECT_EQ(recipe_named("q5_K").name, "Q5_K_M");
  EXPECT_THAT([] { recipe_named("Q3"); }, ThrowsMessage<Error>(HasSubstr("\"Q3\"; choose one of F32, F16")));
}

class QuantizeTest : public testing::Test {
 protected:
  static constexpr int64_t kColumns = 768;
  static constexpr int64_t kRows = 700;  // two whole pieces of work and a short one

  QuantizeTest() {
    metadata.set("general.architecture", "llama");
    metadata.set("llama.block_count", 1U);
    for (size_t i = 0; i < weights.size(); ++i) weights[i] = std::sin(static_cast<float>(i));
  }

  void run(const QuantizeOptions& options) const {
    const auto read_rows = [this](int64_t first_row, std::span<float> values) {
      std::copy_n(&weights[first_row * kColumns], values.size(), values.begin());
    };
    const SourceTensor tensors[] = {
        {.name = "blk.0.ffn_up.weight", .shape = {kColumns, kRows / 2, 2}, .read_rows = read_rows},
        {.name = "output_norm.weight", .shape = {kColumns}, .read_rows = read_rows}};
    quantize(path, metadata, tensors, recipe_named("Q4_K_M"), options);
  }

  TemporaryFolder folder;
  std::filesystem::path path = folder.path() / "model.gguf";
  Metadata metadata;
  std::vector<float> weights = std::vector<float>(kColumns * kRows);
};

TEST_F(QuantizeTest, GivesTheSameFileOnAnyNumberOfThreads) {
  const std::vector<float> expected = round_trip(format_of(WeightType::kQ4_K), weights);
  for (const int threads : {1, 5}) {
    std::vector<uint64_t> reports;
    constexpr uint64_t kBytes = kColumns * kRows / 256 * 144 + kColumns * 4;
    run({.threads = threads, .progress = [&](uint64_t done, uint64_t total) {
           reports.push_back(done);
           EXPECT_EQ(total, kBytes);
         }});
    const GgufFile file(path);
    EXPECT_TRUE(file.tensor("blk.0.ffn_up.weight").to_floats() == expected);
    EXPECT_TRUE(std::ranges::equal(file.tensor("output_norm.weight").to_floats(), std::span(weights).first(kColumns)));
    EXPECT_TRUE(std::ranges::is_sorted(reports));
    EXPECT_EQ(reports.back(), kBytes);
  }
}

TEST_F(QuantizeTest, RequantizingInPlaceCopiesTensorsThatKeepTheirFormat) {
  run({});
  const GgufFile before(path);
  quantize(path, before, recipe_named("Q4_K_S"));
  const GgufFile after(path);
  EXPECT_EQ(after.metadata().get<uint32_t>("general.file_type"), 14);
  EXPECT_TRUE(std::ranges::equal(after.tensors()[0].data, before.tensors()[0].data));
}

TEST_F(QuantizeTest, NamesTheTensorOfANonFiniteWeight) {
  for (const float value : {NAN, -INFINITY}) {
    weights.back() = value;
    EXPECT_THAT([&] { run({.threads = 3}); }, ThrowsMessage<Error>(HasSubstr("tensor blk.0.ffn_up.weight holds")));
    EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
  }
}

TEST_F(QuantizeTest, ProgressCanAbandonTheFile) {
  EXPECT_THROW(run({3, [](uint64_t, uint64_t) { throw Error("stopped"); }}), Error);
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

}  // namespace
}  // namespace brasa
