#include "ops/batch_rows.h"

#include "base/error.h"

namespace brasa::ops {

void BatchRows::set(const Batch& batch, const Capacity& capacity) {
  for (RowSet* rows : {&all, &outputs}) {
    rows->runs.clear();
    rows->count = 0;
  }
  for (int index = 0; index < std::ssize(batch.sequences); ++index) {
    const Batch::Sequence& sequence = batch.sequences[index];
    const int tokens = static_cast<int>(sequence.tokens.size());
    const int first_token = all.count;
    const auto add_last = [&](int count, RowSet& rows) {
      if (count == 0) return;
      rows.runs.push_back({.sequence = index,
                           .first_row = rows.count,
                           .tokens = count,
                           .first_token = first_token + tokens - count,
                           .position = sequence.position + tokens - count,
                           .pages = sequence.pages.data(),
                           .state = sequence.state,
                           .snapshots = sequence.snapshots});
      rows.count += count;
    };
    add_last(tokens, all);
    add_last(sequence.outputs, outputs);
  }
  if (all.count > capacity.batch_tokens || outputs.count > capacity.batch_outputs) {
    throw Error("a batch of {} tokens and {} outputs exceeds the plan", all.count, outputs.count);
  }
}

}  // namespace brasa::ops
