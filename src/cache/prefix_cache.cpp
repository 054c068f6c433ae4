#include "cache/prefix_cache.h"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"

namespace brasa {
namespace {

size_t disk_queue_bytes(size_t page_bytes, size_t state_bytes) {
  return std::max({size_t{32} << 20, 4 * page_bytes, 2 * state_bytes});
}

}  // namespace

size_t disk_buffer_bytes(size_t page_bytes, size_t state_bytes) {
  return disk_queue_bytes(page_bytes, state_bytes) + std::max(page_bytes, state_bytes);
}

PrefixCache::PrefixCache(Runner& runner, CacheSettings settings)
    : runner_(runner),
      tree_(runner.capacity().pages),
      memory_(settings.memory_limit, [this](MemoryStore::Entry& entry) { save(entry); }),
      free_states_(runner.capacity().states) {
  std::iota(free_states_.rbegin(), free_states_.rend(), 0);
  if (settings.disk) {
    disk_.emplace(*std::move(settings.disk), disk_queue_bytes(runner.bytes(Pool::kPages), runner.bytes(Pool::kStates)));
  }
}

std::vector<Store*> PrefixCache::stores() {
  if (disk_) return {&memory_, &*disk_};
  return {&memory_};
}

// ---- Finding ----

int PrefixCache::pages_in_use(const TokenPath& path, int length) const {
  int page = 0;
  for (; page < length / kPageTokens; ++page) {
    const PageTree::Match match = tree_.best_match(path.key_before(page), path.page_tokens(page, length));
    if (match.tokens < kPageTokens || tree_[match.page].users == 0) break;
  }
  return page;
}

PrefixCache::Match PrefixCache::find(const TokenPath& path, int limit) {
  int known = 0;
  for (int page = 0; known == page * kPageTokens && known < limit; ++page) {
    known += stored_tokens(path.key_before(page), path.page_tokens(page, limit));
  }
  return {.length = is_recurrent() ? last_snapshot(path, known) : known, .known = known};
}

// How many of a page's leading tokens some tier has.
int PrefixCache::stored_tokens(const PrefixKey& before, std::span<const Token> tokens) {
  int most = tree_.best_match(before, tokens).tokens;
  for (Store* store : stores()) {
    if (most == std::ssize(tokens)) break;
    for (const auto& tail : store->tails(Pool::kPages, before)) most = std::max(most, common_length(tail, tokens));
  }
  return most;
}

int PrefixCache::last_snapshot(const TokenPath& path, int limit) {
  for (int page = limit / kPageTokens; page >= 0; --page) {
    int longest = -1;
    for (Store* store : stores()) {
      for (const auto& tail : store->tails(Pool::kStates, path.key_before(page))) {
        const int length = static_cast<int>(tail.size());
        if (common_length(tail, path.page_tokens(page, limit)) == length) longest = std::max(longest, length);
      }
    }
    if (longest >= 0) return page * kPageTokens + longest;
  }
  return 0;
}

// ---- Resuming ----

StateId PrefixCache::take_state() {
  const StateId state = free_states_.back();
  free_states_.pop_back();
  return state;
}

PrefixCache::Progress PrefixCache::restore(Lease& lease, const TokenPath& path, int length, Deadline deadline) {
  // The state comes first, since the pages that are displaced on the way could push its snapshot out.
  if (is_recurrent() && lease.state == kNoState && !restore_state(lease, path, length)) return Progress::kLost;
  while (lease.position < length) {
    const int page = lease.position / kPageTokens;
    const auto tokens = path.page_tokens(page, length);
    const PageTree::Match match = tree_.best_match(path.key_before(page), tokens);
    if (match.tokens == kPageTokens) {
      tree_.share(match.page);
      lease.pages.push_back(match.page);
      lease.position += kPageTokens;
      continue;
    }
    if (match.tokens == std::ssize(tokens)) {
      // If opening a page evicts the source, it gets that very page, with its bytes as they were.
      open_page(lease, path);
      if (lease.pages.back() != match.page) runner_.copy_page(match.page, lease.pages.back());
      commit(lease, path, length);
      break;
    }
    if (!restore_page(lease, path, tokens)) return Progress::kLost;
    if (lease.position < length && std::chrono::steady_clock::now() >= deadline) return Progress::kUnfinished;
  }
  return Progress::kDone;
}

std::span<const std::byte> PrefixCache::read(Store& store, const Place& place) {
  const auto bytes = store.read(place, runner_.bytes(place.pool));
  if (&store != &memory_) disk_read_bytes_ += bytes.size();
  return bytes;
}

bool PrefixCache::restore_state(Lease& lease, const TokenPath& path, int length) {
  lease.state = take_state();
  if (length == 0) return true;
  const Place place = path.state_place(length);
  for (Store* store : stores()) {
    const auto bytes = read(*store, place);
    if (bytes.empty()) continue;
    runner_.import_bytes(Pool::kStates, lease.state, bytes);
    return true;
  }
  return false;
}

bool PrefixCache::restore_page(Lease& lease, const TokenPath& path, std::span<const Token> tokens) {
  const PrefixKey& before = path.key_before(lease.position / kPageTokens);
  open_page(lease, path);
  for (Store* store : stores()) {
    for (auto& tail : store->tails(Pool::kPages, before)) {
      if (common_length(tail, tokens) < std::ssize(tokens)) continue;
      const Place place = {.before = before, .tail = std::move(tail)};
      const auto bytes = read(*store, place);
      if (bytes.empty()) continue;
      runner_.import_bytes(Pool::kPages, lease.pages.back(), bytes);
      commit(lease, path, lease.position + static_cast<int>(tokens.size()));
      if (tokens.size() < kPageTokens) return true;
      if (store == &memory_) {
        memory_.erase(place);
      } else {
        tree_.mark_saved(lease.pages.back());
      }
      return true;
    }
  }
  return false;
}

// ---- Growing ----

void PrefixCache::open_page(Lease& lease, const TokenPath& path) {
  if (const auto victim = tree_.victim()) displace(*victim);
  const PageId parent = lease.pages.empty() ? PageTree::kNoPage : lease.pages.back();
  lease.pages.push_back(tree_.open(parent, path.key_before(static_cast<int>(lease.pages.size()))));
}

void PrefixCache::extend(Lease& lease, const TokenPath& path, int end) {
  while (std::ssize(lease.pages) < divide_up(end, kPageTokens)) open_page(lease, path);
}

void PrefixCache::commit(Lease& lease, const TokenPath& path, int end) {
  for (int page = lease.position / kPageTokens; page < divide_up(end, kPageTokens); ++page) {
    const PageId next = page + 1 < std::ssize(lease.pages) ? lease.pages[page + 1] : PageTree::kNoPage;
    lease.pages[page] = tree_.fill(lease.pages[page], path.page_tokens(page, end), next);
  }
  lease.position = end;
}

// ---- Keeping ----

Blob PrefixCache::exported(Pool pool, int32_t id) {
  auto blob = std::make_shared<Mapping>(Mapping::of_zeros(runner_.bytes(pool)));
  runner_.export_bytes(pool, id, {blob->data(), blob->bytes().size()});
  return blob;
}

// Copies a page or state from the device to the highest tier that takes it.
void PrefixCache::keep(Place place, int32_t id, double worth, bool unsaved) {
  const Pool pool = place.pool;
  const bool fits = memory_.make_room(runner_.bytes(pool));
  if (!fits && !(unsaved && disk_ && disk_->has_room(runner_.bytes(pool)))) return;
  MemoryStore::Entry entry = {.place = std::move(place), .blob = exported(pool, id), .unsaved = unsaved};
  if (fits) return memory_.insert(std::move(entry), worth);
  save(entry);
}

void PrefixCache::displace(PageId page) {
  const PageTree::Node& node = tree_[page];
  keep(node.place, page, node.worth * kPageTokens, node.unsaved);
}

void PrefixCache::save_snapshot(const TokenPath& path, int position, StateId state, Worth worth) {
  Place place = path.state_place(position);
  if (memory_.find(place) != nullptr) return;
  keep(std::move(place), state, worth.value, worth.durable);
}

void PrefixCache::revalue_snapshot(const TokenPath& path, int position, Worth worth) {
  const Place place = path.state_place(position);
  if (MemoryStore::Entry* entry = memory_.find(place)) entry->unsaved = worth.durable && !entry->saved;
  memory_.renew(place, worth.value);
}

void PrefixCache::release(Lease& lease, int length, Worth worth, Worth later_worth) {
  for (; !lease.pages.empty(); lease.pages.pop_back()) {
    const Worth& own = std::ssize(lease.pages) <= divide_up(length, kPageTokens) ? worth : later_worth;
    if (own.durable) tree_.mark_unsaved(lease.pages.back());
    tree_.release(lease.pages.back(), own.value);
  }
  if (lease.state != kNoState) return_state(lease.state);
  lease = {};
}

// ---- Writing behind ----

// Returns false if the entry must wait for room in the writer's queue.
bool PrefixCache::save(MemoryStore::Entry& entry) {
  if (!entry.unsaved || !disk_) return true;
  if (!disk_->has_room(entry.blob->bytes().size())) return false;
  disk_->write(entry.place, entry.blob);
  disk_written_bytes_ += entry.blob->bytes().size();
  entry.unsaved = false;
  entry.saved = true;
  return true;
}

bool PrefixCache::write_behind() {
  if (!disk_) return false;
  // Parents go before their children, and pages before snapshots, so that whatever gets written can be used.
  std::vector<PageId> unsaved;
  for (PageId last = 0; last < tree_.capacity(); ++last) {
    for (PageId page = last; page != PageTree::kNoPage && tree_[page].unsaved; page = tree_[page].parent) {
      unsaved.push_back(page);
    }
    for (; !unsaved.empty(); unsaved.pop_back()) {
      if (!disk_->has_room(runner_.bytes(Pool::kPages))) return true;
      const PageId page = unsaved.back();
      MemoryStore::Entry entry = {.place = tree_[page].place, .blob = exported(Pool::kPages, page), .unsaved = true};
      save(entry);
      tree_.mark_saved(page);
    }
  }
  bool room = true;
  memory_.visit_by_priority([&](MemoryStore::Entry& entry) { return room = save(entry); });
  return !room;
}

void PrefixCache::flush(Deadline deadline) {
  if (!disk_) return;
  while (write_behind() && std::chrono::steady_clock::now() < deadline) disk_->wait();
  disk_->wait();
}

PrefixCache::Statistics PrefixCache::statistics() const {
  return {.pages = tree_.capacity(),
          .used_pages = tree_.used(),
          .idle_pages = tree_.idle(),
          .memory_bytes = memory_.bytes(),
          .memory_limit = memory_.limit(),
          .disk_read_bytes = disk_read_bytes_,
          .disk_written_bytes = disk_written_bytes_};
}

}  // namespace brasa
