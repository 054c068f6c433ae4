#include "runtime/placement.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <format>

#include "base/memory.h"
#include "ops/batch.h"
#include "runtime/partition.h"

namespace brasa {
namespace {

using enum WeightType;
using testing::ElementsAre;

constexpr size_t kMiB = size_t{1} << 20;
constexpr size_t kGiB = size_t{1} << 30;
constexpr int kVocabulary = 248320;

// Those of a Qwen3.5 model, from its published configuration.
struct Shapes {
  int layers, width, heads, kv_heads, value_heads, hidden, experts;
  WeightType type, expert_type;
};
constexpr Shapes k9B = {
    .layers = 32, .width = 4096, .heads = 16, .kv_heads = 4, .value_heads = 32, .hidden = 12288, .type = kQ6_K};
constexpr Shapes k35B = {.layers = 40,
                         .width = 2048,
                         .heads = 16,
                         .kv_heads = 2,
                         .value_heads = 32,
                         .hidden = 512,
                         .experts = 256,
                         .type = kQ6_K,
                         .expert_type = kIQ4_XS};
constexpr Shapes k122B = {.layers = 48,
                          .width = 3072,
                          .heads = 32,
                          .kv_heads = 2,
                          .value_heads = 64,
                          .hidden = 1024,
                          .experts = 256,
                          .type = kQ6_K,
                          .expert_type = kQ4_K};

// Planning reads no weights, so all of them are the same untouched memory.
class Described : public ops::Program {
 public:
  explicit Described(const Shapes& shapes) : shapes_(shapes), residual_(activation(shapes.width)) {
    attention = {.heads = shapes.heads, .kv_heads = shapes.kv_heads, .head_size = 256};
    delta_net = {.key_heads = 16, .value_heads = shapes.value_heads, .head_size = 128, .conv_taps = 4};
    ops.emplace_back(
        ops::Embed{.table = weight("token_embd", shapes.type, shapes.width, kVocabulary), .output = residual_});
    for (int layer = 0; layer < shapes.layers; ++layer) {
      prefix_ = std::format("blk.{}.", layer);
      add_projected(layer % 4 == 3 ? add_attention() : add_delta_net());
      add_feed_forward();
    }
    prefix_ = "";
    activations.push_back({.width = shapes.width, .rows = ops::Rows::kOutputs});
    ops.emplace_back(ops::SelectOutputs{.input = residual_, .output = ops::Activation(activations.size() - 1)});
    residual_ = ops::Activation(activations.size() - 1);
    logits = project({kVocabulary})[0];
    activations.back().rows = ops::Rows::kOutputs;
  }

 private:
  ops::Weight weight(const std::string& name, WeightType type, int columns, int rows = 1) {
    weights.push_back({.name = prefix_ + name,
                       .type = type,
                       .shape = {columns, rows},
                       .data = memory_.bytes().first(format_of(type).bytes(columns) * rows)});
    return ops::Weight(weights.size() - 1);
  }
  ops::Norm norm() { return {.weight = weight("norm", kF32, shapes_.width)}; }
  ops::Activation activation(int width) {
    activations.push_back({.width = width});
    return ops::Activation(activations.size() - 1);
  }

  std::vector<ops::Activation> project(std::initializer_list<int> widths) {
    ops::Project op = {.input = residual_, .norm = norm()};
    std::vector<ops::Activation> outputs;
    for (const int width : widths) {
      outputs.push_back(activation(width));
      op.targets.push_back({.matrix = weight("in", shapes_.type, shapes_.width, width), .output = outputs.back()});
    }
    ops.emplace_back(op);
    return outputs;
  }

  void add_projected(ops::Activation input) {
    ops.emplace_back(ops::ProjectAdd{.input = input,
                                     .matrix = weight("out", shapes_.type, (*this)[input].width, shapes_.width),
                                     .residual = residual_});
  }

  ops::Activation add_attention() {
    const auto parts = project({512 * shapes_.heads, 256 * shapes_.kv_heads, 256 * shapes_.kv_heads});
    const ops::Activation output = activation(256 * shapes_.heads);
    ops.emplace_back(ops::CacheKeysValues{.layer = attention.layers, .keys = parts[1], .values = parts[2]});
    ops.emplace_back(ops::Attend{.layer = attention.layers++, .queries = parts[0], .gated = true, .output = output});
    return output;
  }

  ops::Activation add_delta_net() {
    const int heads = shapes_.value_heads;
    const auto parts = project({delta_net.channels(), 128 * heads, heads, heads});
    const ops::Activation output = activation(128 * heads);
    const ops::Weight small = weight("ssm", kF32, 128);
    ops.emplace_back(ops::DeltaNet{.layer = delta_net.layers++,
                                   .mixed = parts[0],
                                   .gate = parts[1],
                                   .alpha = parts[2],
                                   .beta = parts[3],
                                   .conv = weight("ssm_conv1d", kF32, 4, delta_net.channels()),
                                   .decay_rate = small,
                                   .alpha_bias = small,
                                   .output_norm = {.weight = small},
                                   .output = output});
    return output;
  }

  void add_feed_forward() {
    const auto [layers, width, heads, kv_heads, value_heads, hidden, experts, type, expert_type] = shapes_;
    if (experts == 0) {
      const ops::Activation output = activation(hidden);
      ops.emplace_back(ops::ProjectGated{.input = residual_,
                                         .norm = norm(),
                                         .gate = weight("ffn_gate", type, width, hidden),
                                         .up = weight("ffn_up", type, width, hidden),
                                         .output = output});
      return add_projected(output);
    }
    const auto matrices = [&](int columns, int rows) {
      return ops::Experts::Matrices{.weight = weight("ffn_exps", shapes_.expert_type, columns, rows * shapes_.experts),
                                    .rows = rows,
                                    .stride = rows};
    };
    ops.emplace_back(ops::Experts{
        .residual = residual_,
        .norm = norm(),
        .count = experts,
        .used = 8,
        .router = weight("router", kF32, width, experts),
        .routed = {.gate = matrices(width, hidden), .up = matrices(width, hidden), .down = matrices(hidden, width)}});
  }

  Mapping memory_ = Mapping::of_zeros(kGiB);
  Shapes shapes_;
  std::string prefix_;
  ops::Activation residual_;
};

vulkan::DeviceInfo card(size_t free, std::string id = "Vulkan0") {
  return {.id = std::move(id), .free_memory = free, .fragment = 16, .shared_bytes = 49152, .cores = 68};
}

PlacementRequest request(int least_tokens, int most_tokens, CacheTypes types = {}, int batch = 512) {
  return {.capacity = {.batch_tokens = batch, .batch_outputs = 4, .pages = most_tokens / kPageTokens, .states = 7},
          .least_pages = least_tokens / kPageTokens,
          .cache_types = types};
}

size_t used(const Placement& placement, size_t gpu = 0) {
  const MemoryNeeds& needs = placement.needs.at(gpu);
  return needs.weights + needs.scratch + placement.pages * needs.page + 7 * needs.state;
}

size_t host_bytes(const ops::Program& program, const Placement& placement) {
  size_t bytes = 0;
  const Partition cut = partition(program, placement.device_of_op, 1 + placement.gpus.size());
  for (const Tensor& weight : cut.parts[kHost].weights) bytes += weight.data.size();
  return bytes;
}

TEST(Placement, The9BWithALongQuantizedContextFitsATenGigabyteCard) {
  const Described model(k9B);
  const Placement placement =
      place(model, {.gpus = {card(8704 * kMiB)}, .gpu_layers = 99, .margin = 256 * kMiB},
            request(131072, 131072, {.keys = CacheType::kQ8_0, .values = CacheType::kQ4_0}, 128));
  EXPECT_TRUE(placement.is_as_wished);
  EXPECT_EQ(placement.gpu_layers, 33);
  EXPECT_EQ(placement.pages * kPageTokens, 131072);
  EXPECT_EQ(placement.needs[0].page, kPageTokens * 8 * 4 * 256 * (34 + 18) / 32);  // as in llama.cpp
  EXPECT_EQ(host_bytes(model, placement), model.weights.front().data.size());
}

TEST(Placement, SequencesGiveWayToWeightsUnlessTheirNumberIsFixed) {
  const Described model(k9B);
  const PlacementWishes wishes = {.gpus = {card(8704 * kMiB)}, .margin = 256 * kMiB};
  PlacementRequest many = request(131072, 131072, {.keys = CacheType::kQ8_0, .values = CacheType::kQ4_0}, 128);
  many.capacity.batch_outputs = 16;
  many.capacity.states = 19;
  EXPECT_LT(place(model, wishes, many).gpu_layers, 33);
  many.least_outputs = 4;
  EXPECT_EQ(place(model, wishes, many).gpu_layers, 33);
  EXPECT_EQ(place(model, wishes, many).batch_outputs, 4);
}

TEST(Placement, AnOpenContextShrinksBeforeAnyWeightLeaves) {
  const Placement placement = place(Described(k9B), {.gpus = {card(9 * kGiB)}}, request(32768, 262144));
  EXPECT_TRUE(placement.is_as_wished);
  EXPECT_LE(used(placement), 9 * kGiB);
  EXPECT_GT(used(placement) + placement.needs[0].page, 9 * kGiB);
}

TEST(Placement, ADenseModelLosesItsLowestLayers) {
  const Described model(k9B);
  const Placement placement = place(model, {.gpus = {card(4 * kGiB)}}, request(32768, 32768));
  EXPECT_FALSE(placement.is_as_wished);
  EXPECT_TRUE(std::ranges::is_sorted(placement.device_of_op));
  EXPECT_LE(used(placement), 4 * kGiB);
  EXPECT_GT(used(placement), 4 * kGiB - 400 * kMiB);
  EXPECT_THAT(place(model, {.gpus = {card(300 * kMiB)}}, request(32768, 32768)).gpus, testing::IsEmpty());
}

TEST(Placement, ExpertsLeaveACardThatExplicitFlagsOverfill) {
  const Placement placement = place(Described(k35B), {.gpus = {card(15 * kGiB)}, .gpu_layers = 999},
                                    request(8192, 8192, {.keys = CacheType::kQ4_0, .values = CacheType::kQ4_0}, 1280));
  EXPECT_FALSE(placement.is_as_wished);
  EXPECT_EQ(placement.gpu_layers, 41);
  EXPECT_LE(used(placement), 15 * kGiB);
  EXPECT_GT(used(placement), 15 * kGiB - 420 * kMiB);  // one layer's experts
}

TEST(Placement, AHundredBillionParametersFitSixteenGigabytesAndSixtyFour) {
  const Described model(k122B);
  const Placement placement = place(model, {.gpus = {card(15 * kGiB)}, .margin = 768 * kMiB}, request(32768, 262144));
  EXPECT_EQ(placement.gpu_layers, 49);
  EXPECT_LT(placement.host_expert_layers, 48);
  EXPECT_GE(placement.pages * kPageTokens, 32768);
  EXPECT_LE(used(placement), 15 * kGiB - 768 * kMiB);
  EXPECT_LT(host_bytes(model, placement), 58 * kGiB);
}

TEST(Placement, ASecondCardIsUsedOnlyIfNeededOrAskedFor) {
  const Described model(k9B);
  PlacementWishes wishes = {.gpus = {card(12 * kGiB), card(6 * kGiB, "Vulkan1")}};
  EXPECT_EQ(place(model, wishes, request(32768, 32768)).gpus.size(), 1);
  EXPECT_EQ(place(model, wishes, request(262144, 262144)).gpus.size(), 2);

  wishes.use_all = true;
  wishes.split = {1, 3};
  const Placement split = place(model, wishes, request(8192, 8192));
  EXPECT_NEAR(1.0 * split.needs[1].weights / split.needs[0].weights, 3, 0.3);
  wishes.split = {0, 1};
  const Placement second = place(model, wishes, request(8192, 8192));
  EXPECT_THAT(second.gpus, ElementsAre(testing::Field(&vulkan::DeviceInfo::id, "Vulkan1")));
  EXPECT_EQ(second.device_of_op.back(), 1);
}

TEST(Placement, WishesMoveWholeOperations) {
  const Described model(k35B);
  const PlacementRequest small = request(8192, 8192);
  const PlacementWishes plain = {.gpus = {card(40 * kGiB)}};
  PlacementWishes by_count = plain;
  by_count.host_expert_layers = 1000;
  PlacementWishes by_name = plain;
  by_name.device_of_weight = [](const std::string& name) {
    return name.ends_with("exps") ? std::optional(kHost) : std::nullopt;
  };
  EXPECT_EQ(place(model, by_count, small).device_of_op, place(model, by_name, small).device_of_op);
  EXPECT_LT(used(place(model, by_count, small)), 3 * kGiB);

  PlacementWishes no_cache = plain;
  no_cache.cache_on_host = true;
  const MemoryNeeds needs = place(model, no_cache, small).needs[0];
  EXPECT_EQ(needs.page + needs.state, 0);
  EXPECT_GT(needs.weights, 17 * kGiB);
}

}  // namespace
}  // namespace brasa
