#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "engine/pacer.h"
#include "engine/sequence.h"
#include "engine/slot_table.h"
#include "engine/statistics.h"

namespace brasa {

// Admits, schedules, runs and commits, one pass at a time. It has no thread or lock of its own.
class Scheduler {
 public:
  // `on_change` is called when the statistics have changed, before a listener hears that its generation has finished.
  Scheduler(
      Runner& runner, const EngineSettings& settings, PrefixCache& cache, std::function<void()> on_change = [] {});

  void add(std::unique_ptr<Sequence> sequence);
  void cancel(Ticket ticket);
  void cancel_all();

  bool has_work() const { return !waiting_.empty() || !running_.empty(); }
  // At most one forward pass: a token for every stream, and a chunk of prompt.
  void step();

  Census census() const;
  SlotTable& slots() { return slots_; }

 private:
  using Sequences = std::vector<std::unique_ptr<Sequence>>;  // in order of arrival

  // One sequence's part of a pass.
  struct Work {
    Sequence* sequence;
    int tokens;
    std::vector<Batch::Snapshot> snapshots;
  };

  void admit();
  bool has_pages(const Sequence& sequence, int cached) const;
  bool follows_leader(const Sequence& sequence, int cached);
  int unclaimed_pages() const;
  void start(Sequence& sequence, PrefixCache::Match match);
  int choose_slot(const Sequence& sequence);
  void restore(Sequence& sequence, PrefixCache::Deadline deadline);
  void suspend(Sequence& sequence);

  std::vector<Work> plan();
  Work plan_chunk(Sequence& sequence, int most);
  void run(std::span<Work> pass);
  void commit(const Work& work, std::span<const float> logits);
  void sample(Sequence& sequence, std::span<const float> logits);
  void collect_samples(bool wait);
  void deliver(Sequence& sequence, const Sample& sample);

  void guarded(Sequence& sequence, auto action);
  void finish_ended();
  void account(const Sequence& sequence);
  RequestStatistics& totals_of(const Sequence& sequence);

  Runner& runner_;
  const EngineSettings& settings_;
  PrefixCache& cache_;
  std::function<void()> on_change_;
  const int most_running_;
  SlotTable slots_;
  Pacer pacer_;
  Sequences waiting_;
  Sequences running_;
  Batch batch_;
  std::map<std::string, RequestStatistics> totals_;  // by scope
  RequestStatistics transfer_totals_;                // never reported, as transfers are not requests
  uint64_t prompt_passes_ = 0;
  int borrowed_states_ = 0;  // by the pass under way
};

}  // namespace brasa
