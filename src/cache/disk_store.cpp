#include "cache/disk_store.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

namespace brasa {

DiskStore::DiskStore(DiskFolder folder, size_t queue_limit)
    : folder_(std::move(folder)), queue_limit_(queue_limit), writer_([this] { write_queue(); }) {}

DiskStore::~DiskStore() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  writer_.join();
}

bool DiskStore::has_room(size_t size) const {
  const std::scoped_lock lock(mutex_);
  return queue_.empty() || queued_bytes_ + size <= queue_limit_;
}

void DiskStore::write(Place place, Blob blob) {
  const std::scoped_lock lock(mutex_);
  queued_bytes_ += blob->bytes().size();
  queue_.push_back({.place = std::move(place), .blob = std::move(blob)});
  changed_.notify_all();
}

void DiskStore::wait() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return queue_.empty(); });
}

void DiskStore::write_queue() {
  bool warned = false;
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return closing_ || !queue_.empty(); });
    if (queue_.empty()) return;
    const Job& job = queue_.front();
    lock.unlock();
    try {
      folder_.write(job.place, job.blob->bytes());
    } catch (const std::exception& error) {
      if (!std::exchange(warned, true)) spdlog::warn("the disk cache is not being written: {}", error.what());
    }
    lock.lock();
    queued_bytes_ -= job.blob->bytes().size();
    queue_.pop_front();
    changed_.notify_all();
  }
}

std::vector<std::vector<Token>> DiskStore::tails(Pool pool, const PrefixKey& before) {
  std::vector<std::vector<Token>> found;
  const auto is_here = [&](const Place& place) { return place.pool == pool && place.before == before; };
  {
    // The queue comes first: what leaves it meanwhile is in the folder by then.
    const std::scoped_lock lock(mutex_);
    for (const Job& job : queue_) {
      if (is_here(job.place)) found.push_back(job.place.tail);
    }
  }
  std::ranges::move(folder_.tails(pool, before), std::back_inserter(found));
  for (const Place& place : damaged_) {
    if (is_here(place)) std::erase(found, place.tail);
  }
  return found;
}

std::span<const std::byte> DiskStore::read(const Place& place, size_t size) {
  {
    const std::scoped_lock lock(mutex_);
    const auto job = std::ranges::find(queue_, place, &Job::place);
    lent_ = job != queue_.end() ? job->blob : nullptr;
  }
  if (lent_) return lent_->bytes();
  buffer_.resize(std::max(buffer_.size(), size));
  const std::span bytes(buffer_.data(), size);
  if (folder_.read(place, bytes)) return bytes;
  spdlog::warn("a file of the disk cache is damaged or gone; its tokens will be computed again");
  if (!folder_.erase(place)) damaged_.push_back(place);
  return {};
}

}  // namespace brasa
