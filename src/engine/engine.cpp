#include "engine/engine.h"

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "engine/scheduler.h"

namespace brasa {
namespace {

using Clock = Sequence::Clock;
using namespace std::chrono_literals;

// The cache goes to disk when the engine has been quiet for a while. An agent's steps follow each other sooner, so the
// snapshots that each step makes obsolete never reach the disk. An engine that is never quiet saves now and then.
constexpr auto kQuietTime = 10s;
constexpr auto kLongestUnsaved = 5min;
constexpr auto kWriterPoll = 5ms;
constexpr auto kWriteTime = 20ms;    // between two passes
constexpr auto kLongestFlush = 30s;  // at shutdown; systemd allows 90

}  // namespace

class Engine::Loop {
 public:
  Loop(Runner& runner, EngineSettings settings, CacheSettings cache)
      : settings_(std::move(settings)),
        vocabulary_size_(runner.vocabulary_size()),
        cache_(runner, std::move(cache)),
        scheduler_(runner, settings_, cache_, [this] { publish(); }),
        statistics_(scheduler_.statistics()),
        thread_([this] { run(); }) {}

  ~Loop() {
    post([&] { stopping_ = true; });
    thread_.join();
  }

  Ticket submit(Generation generation, std::shared_ptr<Listener> listener) {
    const Ticket ticket{++last_ticket_};
    auto sequence =
        std::make_unique<Sequence>(ticket, std::move(generation), std::move(listener), settings_, vocabulary_size_);
    post([&] { arrivals_.push_back(std::move(sequence)); });
    return ticket;
  }

  void cancel(Ticket ticket) {
    post([&] { cancellations_.push_back(ticket); });
  }

  int context() const { return settings_.context; }

  EngineStatistics statistics() const {
    const std::scoped_lock lock(mutex_);
    EngineStatistics statistics = statistics_;
    statistics.waiting += static_cast<int>(arrivals_.size());
    return statistics;
  }

 private:
  void post(auto change) {
    const std::scoped_lock lock(mutex_);
    change();
    posted_.notify_one();
  }

  void publish() {
    const std::scoped_lock lock(mutex_);
    statistics_ = scheduler_.statistics();
  }

  // Hands the scheduler what was posted, first waiting for it if there is nothing else to do. False when stopping.
  bool receive() {
    std::unique_lock lock(mutex_);
    const auto has_post = [&] { return stopping_ || !arrivals_.empty() || !cancellations_.empty(); };
    if (!scheduler_.has_work() && unsaved_since_) {
      posted_.wait_until(lock, std::max(last_work_ + kQuietTime, Clock::now() + kWriterPoll), has_post);
    } else if (!scheduler_.has_work()) {
      posted_.wait(lock, has_post);
    }
    for (auto& sequence : std::exchange(arrivals_, {})) scheduler_.add(std::move(sequence));
    statistics_ = scheduler_.statistics();
    const auto cancellations = std::exchange(cancellations_, {});
    const bool stopping = stopping_;
    lock.unlock();
    for (const Ticket ticket : cancellations) scheduler_.cancel(ticket);
    return !stopping;
  }

  void run() {
    while (receive()) {
      if (scheduler_.has_work()) {
        scheduler_.step();
        last_work_ = Clock::now();
        unsaved_since_ = unsaved_since_.value_or(last_work_);
      }
      const auto now = Clock::now();
      const bool due = unsaved_since_ && (now >= last_work_ + kQuietTime || now >= *unsaved_since_ + kLongestUnsaved);
      if (!due || cache_.write_behind(now + kWriteTime)) continue;
      // What is running now remains to be saved, even if it is cancelled before another pass.
      unsaved_since_ = scheduler_.has_work() ? std::optional(now) : std::nullopt;
      publish();
    }
    scheduler_.cancel_all();
    cache_.flush(Clock::now() + kLongestFlush);
  }

  const EngineSettings settings_;
  const int vocabulary_size_;
  std::atomic<uint64_t> last_ticket_ = 0;

  // The engine's thread alone uses these.
  PrefixCache cache_;
  Scheduler scheduler_;
  Clock::time_point last_work_;
  std::optional<Clock::time_point> unsaved_since_;

  mutable std::mutex mutex_;
  std::condition_variable posted_;
  std::vector<std::unique_ptr<Sequence>> arrivals_;
  std::vector<Ticket> cancellations_;
  bool stopping_ = false;
  EngineStatistics statistics_;

  std::thread thread_;
};

Engine::Engine(Runner& runner, EngineSettings settings, CacheSettings cache)
    : loop_(std::make_unique<Loop>(runner, std::move(settings), std::move(cache))) {}

Engine::~Engine() = default;

Ticket Engine::submit(Generation generation, std::shared_ptr<Listener> listener) {
  return loop_->submit(std::move(generation), std::move(listener));
}

void Engine::cancel(Ticket ticket) { loop_->cancel(ticket); }

int Engine::context() const { return loop_->context(); }

EngineStatistics Engine::statistics() const { return loop_->statistics(); }

}  // namespace brasa
