#include "check/speed.h"

#include <format>
#include <numeric>

#include "check/random_program.h"
#include "runtime/model_runner.h"

namespace brasa::check {
namespace {

using enum WeightType;

constexpr int kWidth = 4096;
constexpr int kPrompt = 512;
constexpr int kDepth = 8192;

void add_mixer(RandomProgram& program, ops::Activation residual, bool recurrent) {
  ops::Activation mixed{};
  if (recurrent) {
    const auto parts = program.project(residual, {{{kQ6_K, 8192}, {kQ6_K, kWidth}, {kQ6_K, 32}, {kQ6_K, 32}}});
    mixed = program.recur(parts[0], parts[1], parts[2], parts[3]);
  } else {
    const auto parts = program.project(residual, {{{kQ6_K, 2 * kWidth}, {kQ6_K, 1024}, {kQ6_K, 1024}}});
    mixed = program.attend(parts[0], parts[1], parts[2], true);
  }
  program.ops.emplace_back(
      ops::ProjectAdd{.input = mixed, .matrix = program.matrix(kQ6_K, kWidth, kWidth), .residual = residual});
}

void add_dense(RandomProgram& program, ops::Activation residual) {
  constexpr int kHidden = 12288;
  const auto matrices = program.feed_forward({kQ4_K, kQ4_K, kQ6_K}, kWidth, kHidden, 1);
  const ops::Activation hidden = program.activation(kHidden);
  program.ops.emplace_back(ops::ProjectGated{.input = residual,
                                             .norm = program.norm(kWidth),
                                             .gate = matrices.gate.weight,
                                             .up = matrices.up.weight,
                                             .output = hidden});
  program.ops.emplace_back(ops::ProjectAdd{.input = hidden, .matrix = matrices.down.weight, .residual = residual});
}

RandomProgram make_layers() {
  constexpr int kExpertWidth = 2048;
  constexpr int kExperts = 256;
  RandomProgram program;
  program.attention = {.heads = 16, .kv_heads = 4, .head_size = 256};
  program.delta_net = {.key_heads = 16, .value_heads = 32, .head_size = 128, .conv_taps = 4};
  program.use_rope(ops::Rope::Pairing::kHalves, 32);
  const ops::Activation residual = program.embed(kWidth, program.uniform(size_t{kPrompt} * kWidth, -1, 1));
  const ops::Activation narrow = program.embed(kExpertWidth, program.uniform(size_t{kPrompt} * kExpertWidth, -1, 1));
  for (int layer = 0; layer < 4; ++layer) {
    add_mixer(program, residual, layer % 2 == 0);
    add_dense(program, residual);
    if (layer % 2 == 0) continue;
    program.ops.emplace_back(
        ops::Experts{.residual = narrow,
                     .norm = program.norm(kExpertWidth),
                     .count = kExperts,
                     .used = 8,
                     .router = program.matrix(kF32, kExpertWidth, kExperts),
                     .routed = program.feed_forward({kQ3_K, kQ3_K, kQ3_K}, kExpertWidth, 512, kExperts)});
  }
  program.logits = program.select(residual);
  return program;
}

}  // namespace

std::string describe_times(std::span<const vulkan::KernelTime> times, const vulkan::Ceilings& ceilings) {
  std::string text =
      std::format("| {:<56} | calls | µs a call | of the time | of bandwidth | of arithmetic |\n", "kernel");
  text += std::format("|{:-<58}|------:|----------:|------------:|-------------:|--------------:|\n", "");
  double seconds = 0;
  int dispatches = 0;
  for (const vulkan::KernelTime& time : times) {
    seconds += time.seconds;
    dispatches += time.dispatches;
  }
  for (const vulkan::KernelTime& time : times) {
    const auto share = [&](double work, double rate) {
      return work > 0 && rate > 0 ? std::format("{:.0f}%", 100 * work / rate / time.seconds) : "";
    };
    text += std::format("| {:<56} | {:>5} | {:>9.1f} | {:>10.1f}% | {:>12} | {:>13} |\n", time.name, time.calls,
                        1e6 * time.seconds / time.calls, 100 * time.seconds / seconds,
                        share(time.work.bytes, ceilings.bytes), share(time.work.multiplies, ceilings.multiplies));
  }
  return text + std::format("\n{} dispatches in {:.3f} ms, with the timestamps' own cost\n", dispatches, 1e3 * seconds);
}

std::string time_kernels(const vulkan::DeviceInfo& device, const vulkan::Settings& settings,
                         const vulkan::Ceilings& ceilings) {
  const RandomProgram program = make_layers();
  std::vector<Token> tokens(kPrompt);
  std::iota(tokens.begin(), tokens.end(), 0);
  std::vector<PageId> pages((kDepth + kPrompt) / kPageTokens);
  std::iota(pages.begin(), pages.end(), 0);
  const auto runner = make_runner(
      program, {.batch_tokens = kPrompt, .batch_outputs = 1, .pages = static_cast<int>(pages.size()), .states = 1},
      {.threads = 1}, place_whole(program, device), settings);
  const auto run = [&](int position, int count) {
    runner->run(
        {{{.tokens = std::span(tokens).first(count), .position = position, .pages = pages, .state = 0, .outputs = 1}}});
  };
  for (int position = 0; position < kDepth; position += kPrompt) run(position, kPrompt);
  std::string text;
  for (const int count : {1, kPrompt}) {
    run(kDepth, count);
    text += std::format("\n{} after {} tokens:\n\n{}", count == 1 ? "Decoding" : "Prefill", kDepth,
                        describe_times(runner->gpus().front()->profile(), ceilings));
  }
  return text;
}

}  // namespace brasa::check
