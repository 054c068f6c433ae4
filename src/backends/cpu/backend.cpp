#include "backends/cpu/backend.h"

#include <algorithm>

#include "base/error.h"
#include "ops/activation_layout.h"

namespace brasa::cpu {

Backend::Backend(const ops::Program& program, const Capacity& capacity, CacheTypes cache_types, const Kernels& kernels,
                 int threads)
    : program_(program),
      workspace_(program, capacity, kernels, threads),
      projector_(workspace_),
      experts_(workspace_),
      attention_(workspace_, cache_types),
      delta_net_(workspace_) {
  place_activations();
  for (const ops::Op& op : program.ops) {
    steps_.push_back(std::visit([this](const auto& typed) { return prepare(typed); }, op));
  }
  projector_.reserve_scratch();
  experts_.reserve_scratch();
}

void Backend::place_activations() {
  const auto stride = [&](ops::Activation activation) -> size_t {
    return activation == program_.logits ? program_[activation].width : row_stride(program_[activation].width);
  };
  const auto layout = ops::lay_out_activations(program_, [&](ops::Activation activation) {
    return row_stride(stride(activation) * workspace_.most_rows(activation));
  });
  auto* memory = workspace_.scratch<float>(layout.size);
  for (int index = 0; index < std::ssize(layout.offsets); ++index) {
    buffers_.push_back({.data = memory + layout.offsets[index], .stride = stride(ops::Activation{index})});
  }
}

MemoryNeeds Backend::needs() const {
  MemoryNeeds needs = {
      .scratch = workspace_.scratch_bytes(), .page = attention_.page_bytes(), .state = delta_net_.state_bytes()};
  for (const Tensor& weight : program_.weights) needs.weights += weight.data.size();
  for (const ops::Weight weight : routed_weights_) needs.experts += program_[weight].data.size();
  return needs;
}

void Backend::load(int pages, int states, bool page_experts) {
  attention_.reserve_pages(pages);
  delta_net_.reserve_states(states);
  if (page_experts) experts_.page_on_demand();
  workspace_.pool().run(static_cast<int>(program_.weights.size()), [&](int index, int) {
    if (!page_experts || !routed_weights_.contains(ops::Weight{index})) make_resident(program_.weights[index].data);
  });
  workspace_.touch_scratch();
}

const Backend::RowSet& Backend::rows_of(ops::Activation activation) const {
  return program_[activation].rows == ops::Rows::kAll ? all_ : outputs_;
}

Backend::Step Backend::prepare(const ops::Embed& op) {
  const Tensor& table = program_[op.table];
  return [this, &table, &format = format_of(table.type), output = buffer(op.output)] {
    workspace_.pool().run(all_.count, [&](int row, int) {
      format.dequantize(&table.data[tokens_[row] * table.row_bytes()], {output[row], output[row] + table.columns()});
    });
  };
}

Backend::Step Backend::prepare(const ops::Normalize& op) {
  const size_t width = program_[op.values].width;
  return
      [this, width, norm = PreparedNorm(workspace_, op.norm), values = buffer(op.values), &rows = rows_of(op.values)] {
        workspace_.pool().run(
            rows.count, [&](int row, int) { norm.apply(workspace_.kernels(), {values[row], width}, values[row]); });
      };
}

Backend::Step Backend::prepare(const ops::Experts& op) {
  routed_weights_.insert({op.routed.gate.weight, op.routed.up.weight, op.routed.down.weight});
  return [this, layer = experts_.prepare(op), residual = buffer(op.residual), &rows = rows_of(op.residual)] {
    experts_.run(layer, residual, rows.count);
  };
}

Backend::Step Backend::prepare(const ops::SelectOutputs& op) {
  return [this, input = buffer(op.input), output = buffer(op.output), width = program_[op.input].width] {
    for (const Run& run : outputs_.runs) {
      for (int i = 0; i < run.tokens; ++i) std::copy_n(input[run.first_token + i], width, output[run.first_row + i]);
    }
  };
}

Backend::Step Backend::prepare(const ops::CacheKeysValues& op) {
  return [this, op, norm = PreparedNorm(workspace_, op.key_norm)] {
    attention_.cache(op.layer, norm, all_.runs, buffer(op.keys), buffer(op.values));
  };
}

Backend::Step Backend::prepare(const ops::Attend& op) {
  const Attention::Call call = {.layer = op.layer,
                                .query_norm = {workspace_, op.query_norm},
                                .gated = op.gated,
                                .queries = buffer(op.queries),
                                .output = buffer(op.output)};
  return [this, call, &rows = rows_of(op.queries)] { attention_.attend(call, rows.runs); };
}

Backend::Step Backend::prepare(const ops::DeltaNet& op) {
  return [this, layer = delta_net_.prepare(op)]() mutable { delta_net_.run(layer, all_.runs, buffers_); };
}

template <class ProjectingOp>
Backend::Step Backend::prepare(const ProjectingOp& op) {
  return [this, projection = projector_.prepare(op), &rows = rows_of(op.input)] {
    projector_.run(projection, rows.count, buffers_);
  };
}

void Backend::set_batch(const Batch& batch) {
  tokens_.clear();
  for (RowSet* rows : {&all_, &outputs_}) {
    rows->runs.clear();
    rows->count = 0;
  }
  for (const Batch::Sequence& sequence : batch.sequences) {
    const int tokens = static_cast<int>(sequence.tokens.size());
    const int first_token = all_.count;
    const auto add_last = [&](int count, RowSet& rows) {
      if (count == 0) return;
      rows.runs.push_back({.first_row = rows.count,
                           .tokens = count,
                           .first_token = first_token + tokens - count,
                           .position = sequence.position + tokens - count,
                           .pages = sequence.pages.data(),
                           .state = sequence.state,
                           .snapshots = sequence.snapshots});
      rows.count += count;
    };
    add_last(tokens, all_);
    add_last(sequence.outputs, outputs_);
    tokens_.insert(tokens_.end(), sequence.tokens.begin(), sequence.tokens.end());
  }
  if (all_.count > workspace_.batch_tokens() || outputs_.count > workspace_.most_rows(program_.logits)) {
    throw Error("a batch of {} tokens and {} outputs exceeds the plan", all_.count, outputs_.count);
  }
}

std::span<const float> Backend::run(const Batch& batch) {
  const FlushDenormals flush;
  set_batch(batch);
  attention_.set_positions(all_.runs);
  for (const Step& step : steps_) step();
  const Buffer logits = buffer(program_.logits);
  return {logits[0], logits[outputs_.count]};
}

}  // namespace brasa::cpu
