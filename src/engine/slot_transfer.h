#pragma once

#include "cache/prefix_cache.h"
#include "cache/slot_file.h"

namespace brasa {

struct Sequence;

// Moves a conversation between the cache and a slot's file. A sequence does this in place of generating, so it waits
// for pages, gives way to streams and can be cancelled like any other.
class SlotTransfer {
 public:
  virtual ~SlotTransfer() = default;

  // Whether it brings the pages that the cache lacks. If not, they are computed first.
  virtual bool supplies_pages() const = 0;
  // Does a part, on the engine's thread, and returns whether that was the last.
  virtual bool advance(Sequence& sequence, Runner& runner, PrefixCache& cache, PrefixCache::Deadline deadline) = 0;
};

// With the pages go a recurrent model's last state, and those that the next request is likely to start from.
class SlotSaver final : public SlotTransfer {
 public:
  explicit SlotSaver(SlotFileWriter& file) : file_(file) {}

  bool supplies_pages() const override { return false; }
  bool advance(Sequence& sequence, Runner& runner, PrefixCache& cache, PrefixCache::Deadline deadline) override;

 private:
  SlotFileWriter& file_;
  std::vector<std::byte> buffer_;
};

class SlotLoader final : public SlotTransfer {
 public:
  explicit SlotLoader(const SlotFile& file) : file_(file) {}

  bool supplies_pages() const override { return true; }
  bool advance(Sequence& sequence, Runner& runner, PrefixCache& cache, PrefixCache::Deadline deadline) override;

 private:
  const SlotFile& file_;
};

// For a file whose pages are of another build, model file or setting: only its tokens count.
class SlotRecomputer final : public SlotTransfer {
 public:
  bool supplies_pages() const override { return false; }
  bool advance(Sequence& /*sequence*/, Runner& /*runner*/, PrefixCache& /*cache*/,
               PrefixCache::Deadline /*deadline*/) override {
    return true;
  }
};

}  // namespace brasa
