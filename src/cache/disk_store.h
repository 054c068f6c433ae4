#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "cache/disk_folder.h"
#include "cache/store.h"

namespace brasa {

// The lowest tier: a DiskFolder that one thread reads and another writes behind. It never throws: whatever goes wrong
// with the disk is logged once and costs only speed.
class DiskStore : public Store {
 public:
  // `queue_limit` bounds the bytes that wait to be written, though one blob of any size may.
  DiskStore(DiskFolder folder, size_t queue_limit);
  // Waits for what is queued.
  ~DiskStore() override;

  // Whether write() would take this many bytes now.
  bool has_room(size_t size) const;
  // Queues the blob. A place that is already on disk is only marked as recently used.
  void write(Place place, Blob blob);
  // Blocks until the queue is empty.
  void wait();

  std::vector<std::vector<Token>> tails(Pool pool, const PrefixKey& before) override;
  std::span<const std::byte> read(const Place& place, size_t size) override;

 private:
  struct Job {
    Place place;
    Blob blob;
  };

  void write_queue();

  DiskFolder folder_;
  size_t queue_limit_;
  std::vector<std::byte> buffer_;  // what read() last gave
  Blob lent_;                      // the same, when it came from the queue
  std::vector<Place> damaged_;     // found so, and impossible to delete

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Job> queue_;  // the first is being written
  size_t queued_bytes_ = 0;
  bool closing_ = false;
  std::thread writer_;
};

}  // namespace brasa
