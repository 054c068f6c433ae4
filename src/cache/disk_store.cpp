#include "cache/disk_store.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

namespace brasa {
namespace {

// A page that is wanted whole is found by its name. One that shares only some tokens is not worth a longer search.
constexpr size_t kMostPagesCompared = 32;

}  // namespace

DiskStore::DiskStore(DiskFolder folder, const Settings& settings)
    : folder_(std::move(folder)),
      settings_(settings),
      page_buffer_(std::make_shared<Mapping>(Mapping::of_zeros(settings.page_bytes))),
      state_buffer_(std::make_shared<Mapping>(Mapping::of_zeros(settings.state_bytes))),
      writer_([this] { write_queue(); }) {}

DiskStore::~DiskStore() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  writer_.join();
}

// ---- Writing ----

bool DiskStore::renew(const Place& place) { return queued(place) || folder_.renew(place); }

bool DiskStore::has_room(size_t size) const {
  const std::scoped_lock lock(mutex_);
  return fits(size);
}

bool DiskStore::await_room(size_t size) {
  const auto start = Clock::now();
  patience_ = std::min(settings_.longest_wait, patience_ + (start - last_wait_) / 10);
  std::unique_lock lock(mutex_);
  const bool room = changed_.wait_for(lock, patience_, [&] { return fits(size); });
  last_wait_ = Clock::now();
  patience_ -= last_wait_ - start;
  return room;
}

void DiskStore::write(Place place, Blob blob) {
  const std::scoped_lock lock(mutex_);
  queued_bytes_ += blob->bytes().size();
  queue_.push_back({.place = std::move(place), .blob = std::move(blob)});
  changed_.notify_all();
}

bool DiskStore::is_writing() const {
  const std::scoped_lock lock(mutex_);
  return !queue_.empty();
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
      if (folder_.write(job.place, job.blob->bytes())) written_bytes_ += job.blob->bytes().size();
    } catch (const std::exception& error) {
      if (!std::exchange(warned, true)) spdlog::warn("the disk cache is not being written: {}", error.what());
    }
    lock.lock();
    queued_bytes_ -= job.blob->bytes().size();
    queue_.pop_front();
    changed_.notify_all();
  }
}

void DiskStore::erase(const Place& place) {
  if (!folder_.erase(place)) damaged_.insert(place);
}

// ---- Reading. The queue always comes first: what leaves it meanwhile is in the folder by then. ----

Blob DiskStore::queued(const Place& place) const {
  const std::scoped_lock lock(mutex_);
  const auto job = std::ranges::find(queue_, place, &Job::place);
  return job != queue_.end() ? job->blob : nullptr;
}

bool DiskStore::contains(const Place& place) const {
  return queued(place) || (!damaged_.contains(place) && folder_.contains(place));
}

Place DiskStore::closest_page(const Place& wanted) {
  if (contains(wanted)) return wanted;
  Place best;
  {
    const std::scoped_lock lock(mutex_);
    for (const Job& job : queue_) take_if_closer(best, job.place, wanted);
  }
  for (auto& tail : folder_.tails(Pool::kPages, wanted.before, kMostPagesCompared)) {
    const Place place = {.before = wanted.before, .tail = std::move(tail)};
    if (!damaged_.contains(place)) take_if_closer(best, place, wanted);
  }
  return best;
}

std::vector<int> DiskStore::states_up_to(Place last) {
  const auto is_beside = [&](const Job& job) { return job.place.pool == last.pool && job.place.before == last.before; };
  std::unique_lock lock(mutex_);
  const bool some_queued = std::ranges::any_of(queue_, is_beside);
  lock.unlock();
  if (!some_queued && !folder_.has_states_after(last.before)) return {};
  std::vector<int> lengths;
  for (int length = static_cast<int>(last.tail.size()); length >= 0; --length) {
    last.tail.resize(length);
    if (contains(last)) lengths.push_back(length);
  }
  return lengths;
}

Blob DiskStore::read(const Place& place) {
  if (Blob blob = queued(place)) return blob;
  const Blob& buffer = place.pool == Pool::kPages ? page_buffer_ : state_buffer_;
  if (folder_.read(place, {buffer->data(), buffer->bytes().size()})) {
    read_bytes_ += buffer->bytes().size();
    return buffer;
  }
  if (folder_.contains(place)) {
    spdlog::warn("a file of the disk cache is damaged; its tokens will be computed again");
    erase(place);
  }
  return nullptr;
}

}  // namespace brasa
