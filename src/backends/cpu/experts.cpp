#include "backends/cpu/experts.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"

namespace brasa::cpu {
namespace {

// A popular expert's tokens are cut into several groups, which bounds a thread's scratch and the length of a task. The
// later groups find the weights in the cache.
constexpr int kGroupTokens = 192;
// Work on one token or slot takes about a microsecond. For a few, waking the other threads costs more than it saves.
constexpr int kTaskTokens = 4;
constexpr int kTaskSlots = 32;

void prefetch(std::span<const std::byte> bytes) {
  constexpr size_t kCacheLine = 64;
  for (size_t at = 0; at < bytes.size(); at += kCacheLine) __builtin_prefetch(&bytes[at]);
}

// In lanes, so that the compiler may use vectors.
float dot(std::span<const float> a, const float* b) {
  constexpr size_t kLanes = 16;
  std::array<float, kLanes> sums = {};
  const size_t whole = a.size() / kLanes * kLanes;
  for (size_t at = 0; at < whole; at += kLanes) {
    for (size_t lane = 0; lane < kLanes; ++lane) sums[lane] += a[at + lane] * b[at + lane];
  }
  return std::inner_product(a.begin() + whole, a.end(), b + whole, std::accumulate(sums.begin(), sums.end(), 0.0F));
}

}  // namespace

Experts::Layer Experts::prepare(const ops::Experts& op) {
  Layer layer = {.width = workspace_.program()[op.residual].width,
                 .routed = op.count,
                 .used = op.used,
                 .scoring = op.scoring,
                 .norm = {workspace_, op.norm},
                 .router = {workspace_, op.router},
                 .selection_bias = workspace_.floats(op.selection_bias),
                 .shared_router = op.shared ? workspace_.floats(op.shared->router) : nullptr};
  const int tokens = workspace_.most_rows(op.residual);
  const int slots = tokens * layer.experts_per_token();
  input_.require(layer.router, layer.width, tokens, layer.input_encodings);

  const auto add = [&](const ops::Experts::FeedForward& matrices, int count) {
    for (int index = 0; index < count; ++index) {
      layer.experts.push_back({.gate = {workspace_, matrices.gate, index},
                               .up = {workspace_, matrices.up, index},
                               .down = {workspace_, matrices.down, index},
                               .hidden_width = matrices.gate.rows});
    }
    const Expert& expert = layer.experts.back();
    for (const Matrix* matrix : {&expert.gate, &expert.up}) {
      input_.require(*matrix, layer.width, tokens, layer.input_encodings);
      gathered_.require(*matrix, layer.width, workspace_.pool().threads() * kGroupTokens, layer.gathered_encodings);
    }
    encoded_hidden_.require(expert.down, expert.hidden_width, slots, layer.hidden_encodings);
    largest_.hidden_width = std::max(largest_.hidden_width, expert.hidden_width);
  };
  layer.experts.reserve(op.count + 1);
  add(op.routed, op.count);
  if (op.shared) add(op.shared->expert, 1);

  largest_.width = std::max(largest_.width, layer.width);
  largest_.routed = std::max(largest_.routed, op.count);
  largest_.tokens = std::max(largest_.tokens, tokens);
  largest_.slots = std::max(largest_.slots, slots);
  return layer;
}

void Experts::reserve_scratch() {
  if (largest_.slots == 0) return;
  by_thread_ = workspace_.scratch_by_thread(std::max(largest_.width, largest_.routed));
  for (Buffer& sums : sums_) sums = workspace_.scratch_by_thread(largest_.tokens * kStripRows);
  scores_ = workspace_.scratch_rows(largest_.tokens, largest_.routed);
  hidden_ = workspace_.scratch_rows(largest_.slots, largest_.hidden_width);
  for (EncodedRows* rows : {&input_, &gathered_, &encoded_hidden_}) rows->reserve(workspace_);
  choices_.resize(largest_.slots);
  slot_tokens_.resize(largest_.slots);
  slot_weights_.resize(largest_.slots);
}

void Experts::run(const Layer& layer, Buffer residual, int tokens) {
  if (tokens == 0) return;
  const FlushDenormals flush;
  encode_input(layer, residual, tokens);
  route(layer, tokens);
  group_tokens(layer, tokens);
  // Where most experts are needed, the system's own read-ahead is faster.
  if (paged_ && groups_.size() <= std::max(layer.experts_per_token(), layer.routed / 4)) page_in();
  project_up(layer, tokens);
  encode_hidden(layer, tokens * layer.experts_per_token());
  project_down(layer, residual);
}

void Experts::encode_input(const Layer& layer, Buffer residual, int tokens) {
  workspace_.pool().run_in_runs(tokens, kTaskTokens, [&](int token, int thread) {
    const std::span<float> normed(by_thread_[thread], layer.width);
    layer.norm.apply(workspace_.kernels(), {residual[token], normed.size()}, normed.data());
    input_.encode(layer.input_encodings, normed, {.count = tokens}, token);
    if (layer.shared_router == nullptr) return;
    choices_[token * layer.experts_per_token() + layer.used] = {
        .expert = layer.routed, .weight = 1 / (1 + std::exp(-dot(normed, layer.shared_router)))};
  });
}

void Experts::route(const Layer& layer, int tokens) {
  const Matrix& router = layer.router;
  workspace_.pool().run(router.strips(), [&](int strip, int thread) {
    router.multiply(strip, input_.chunks(router.encoding()), tokens, sums_[0][thread]);
    workspace_.kernels().store_sums(sums_[0][thread], tokens, router.rows_in(strip), nullptr, false,
                                    scores_.from(0, strip * kStripRows));
  });
  workspace_.pool().run_in_runs(tokens, kTaskTokens,
                                [&](int token, int thread) { choose(layer, token, by_thread_[thread]); });
}

void Experts::choose(const Layer& layer, int token, float* ranks) {
  const Kernels& kernels = workspace_.kernels();
  const std::span<float> scores(scores_[token], layer.routed);
  (layer.scoring == ops::Experts::Scoring::kSoftmax ? kernels.softmax : kernels.sigmoid)(scores);
  if (layer.selection_bias != nullptr) {
    std::ranges::transform(scores, std::span(layer.selection_bias, layer.routed), ranks, std::plus());
  } else {
    ranks = scores.data();
  }

  // An insertion sort of the best so far. It leaves distinct experts even if some ranks are NaN.
  const std::span<Choice> chosen(&choices_[token * layer.experts_per_token()], layer.used);
  for (int expert = 0; expert < layer.routed; ++expert) {
    int place = std::min(expert, layer.used);
    for (; place > 0 && ranks[expert] > ranks[chosen[place - 1].expert]; --place) {
      if (place < layer.used) chosen[place] = chosen[place - 1];
    }
    if (place < layer.used) chosen[place] = {.expert = expert, .weight = scores[expert]};
  }
  float total = 0;
  for (const Choice& choice : chosen) total += choice.weight;
  for (Choice& choice : chosen) choice.weight /= std::max(total, ops::kSmallestWeightSum);
}

// A counting sort of the choices by expert.
void Experts::group_tokens(const Layer& layer, int tokens) {
  const std::span<const Choice> choices(choices_.data(), tokens * layer.experts_per_token());
  next_slot_.assign(layer.experts.size(), 0);
  for (const Choice& choice : choices) ++next_slot_[choice.expert];

  groups_.clear();
  int slot = 0;
  int strip = 0;
  for (size_t index = 0; index < layer.experts.size(); ++index) {
    const Expert& expert = layer.experts[index];
    for (const int end = slot + std::exchange(next_slot_[index], slot); slot < end;) {
      const int count = divide_up(end - slot, divide_up(end - slot, kGroupTokens));
      groups_.push_back({.expert = &expert, .slots = {.first = slot, .count = count}, .first_strip = strip});
      slot += count;
      strip += expert.gate.strips();
    }
  }

  const Choice* choice = choices.data();
  for (int token = 0; token < tokens; ++token) {
    for (int place = 0; place < layer.experts_per_token(); ++place, ++choice) {
      const int taken = next_slot_[choice->expert]++;
      slot_tokens_[taken] = token;
      slot_weights_[taken] = choice->weight;
    }
  }
}

void Experts::page_in() {
  workspace_.pool().run(static_cast<int>(groups_.size()), [&](int index, int) {
    const Expert& expert = *groups_[index].expert;
    for (const Matrix* matrix : {&expert.gate, &expert.up, &expert.down}) start_paging_in(matrix->stored());
  });
}

// A thread's tasks are mostly consecutive, so it gathers a group's tokens once and keeps them in its cache.
void Experts::project_up(const Layer& layer, int tokens) {
  gathered_group_.assign(workspace_.pool().threads(), {});
  const int strips = groups_.back().first_strip + groups_.back().expert->gate.strips();
  workspace_.pool().run(strips, [&](int task, int thread) {
    const Group& group = std::ranges::upper_bound(groups_, task, {}, &Group::first_strip)[-1];
    const auto [first_slot, count] = group.slots;
    const int first_row = thread * kGroupTokens;
    if (std::exchange(gathered_group_[thread].group, &group) != &group) {
      gathered_.gather(layer.gathered_encodings, layer.width, input_, tokens,
                       std::span(slot_tokens_).subspan(first_slot, count), first_row);
    }
    const int strip = task - group.first_strip;
    const Expert& expert = *group.expert;
    expert.gate.multiply(strip, gathered_.chunks(expert.gate.encoding(), first_row), count, sums_[0][thread]);
    expert.up.multiply(strip, gathered_.chunks(expert.up.encoding(), first_row), count, sums_[1][thread]);
    workspace_.kernels().store_gated_sums(sums_[0][thread], sums_[1][thread], count, expert.gate.rows_in(strip),
                                          hidden_.from(first_slot, strip * kStripRows));
  });
}

void Experts::encode_hidden(const Layer& layer, int slots) {
  workspace_.pool().run_in_runs(slots, kTaskSlots, [&](int slot, int) {
    const Group& group =
        std::ranges::upper_bound(groups_, slot, {}, [](const Group& each) { return each.slots.first; })[-1];
    encoded_hidden_.encode(layer.hidden_encodings, std::span(hidden_[slot], group.expert->hidden_width), group.slots,
                           slot - group.slots.first);
  });
}

// Each task owns some columns of the residual and adds every expert's share to them. So no two threads write one
// value, and the experts' outputs, which are many times the size of the residual, are never stored.
void Experts::project_down(const Layer& layer, Buffer residual) {
  constexpr int kTasksPerThread = 2;
  const int strips = layer.experts.front().down.strips();
  const int tasks = std::min(strips, kTasksPerThread * workspace_.pool().threads());
  workspace_.pool().run(tasks, [&](int task, int thread) {
    const int end = (task + 1) * strips / tasks;
    for (auto group = groups_.begin(); group != groups_.end(); ++group) {
      const auto [first_slot, count] = group->slots;
      const std::span<const int> rows = std::span(slot_tokens_).subspan(first_slot, count);
      const Matrix& down = group->expert->down;
      const std::byte* hidden = encoded_hidden_.chunks(down.encoding(), first_slot);
      for (int strip = task * strips / tasks; strip < end; ++strip) {
        // A strip is too short a task to wait for what the processor cannot foresee.
        const Buffer columns = residual.from(0, strip * kStripRows);
        for (const int row : rows) prefetch(std::as_bytes(std::span(columns[row], down.rows_in(strip))));
        if (strip + 1 == end && group + 1 != groups_.end()) {
          prefetch(encoded_hidden_.bytes(group[1].expert->down.encoding(), group[1].slots));
        }
        down.multiply(strip, hidden, count, sums_[0][thread]);
        workspace_.kernels().scatter_sums(sums_[0][thread], rows, &slot_weights_[first_slot], down.rows_in(strip),
                                          columns);
      }
    }
  });
}

}  // namespace brasa::cpu
