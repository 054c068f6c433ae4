#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <set>
#include <thread>

#include "cache/disk_folder.h"
#include "cache/store.h"

namespace brasa {

// The lowest tier: a DiskFolder that one thread reads and another writes behind. It never throws: whatever goes wrong
// with the disk is logged once and costs only speed.
class DiskStore : public Store {
 public:
  using Clock = std::chrono::steady_clock;

  struct Settings {
    size_t page_bytes = 0;
    size_t state_bytes = 0;
    size_t queue_bytes = 0;  // that may wait to be written, though one blob of any size may
    Clock::duration longest_wait = std::chrono::milliseconds(200);  // of await_room, over many calls
  };

  DiskStore(DiskFolder folder, const Settings& settings);
  // Waits for what is queued.
  ~DiskStore() override;

  // Marks the place as just used. False if it is neither on disk nor on its way there.
  bool renew(const Place& place);
  // Whether write() would take this many bytes now.
  bool has_room(size_t size) const;
  // The same after waiting for the writer, which may cost the caller a tenth of its time.
  bool await_room(size_t size);
  void write(Place place, Blob blob);
  bool is_writing() const;
  // Blocks until the queue is empty.
  void wait();

  Blob read(const Place& place) override;
  Place closest_page(const Place& wanted) override;
  std::vector<int> states_up_to(Place last) override;
  // These two do not look in the queue: wait() first.
  bool has_pages_after(const PrefixKey& before) override { return !folder_.tails(Pool::kPages, before, 1).empty(); }
  void erase(const Place& place) override;

  uint64_t read_bytes() const { return read_bytes_; }
  uint64_t written_bytes() const { return written_bytes_; }

 private:
  struct Job {
    Place place;
    Blob blob;
  };

  bool fits(size_t size) const { return queue_.empty() || queued_bytes_ + size <= settings_.queue_bytes; }
  Blob queued(const Place& place) const;
  bool contains(const Place& place) const;
  void write_queue();

  DiskFolder folder_;
  const Settings settings_;
  Blob page_buffer_;  // what read() fills
  Blob state_buffer_;
  std::set<Place> damaged_;  // found so, and impossible to delete
  Clock::duration patience_ = settings_.longest_wait;
  Clock::time_point last_wait_ = Clock::now();
  uint64_t read_bytes_ = 0;
  std::atomic<uint64_t> written_bytes_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Job> queue_;  // the first is being written
  size_t queued_bytes_ = 0;
  bool closing_ = false;
  std::thread writer_;
};

}  // namespace brasa
