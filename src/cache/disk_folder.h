#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "cache/token_path.h"

namespace brasa {

// The files of the disk cache. A page is the file BEFORE/OWN.page and a state BEFORE.states/OWN.state, where BEFORE is
// the key of the whole pages before it and OWN that key extended by its tail. So a lookup needs no index, and any
// number of servers and models can share one cache. A file is complete or absent, and is checked whole when it is read.
//
// One thread may write while another reads. Only files with such names are ever deleted.
class DiskFolder {
 public:
  struct Usage {
    uint64_t bytes = 0;
    int pages = 0;
    int states = 0;
  };

  // Touches nothing yet. Without a limit, the cache takes at most 10 GiB, and a tenth of the space that is free or its
  // own.
  explicit DiskFolder(std::filesystem::path path, std::optional<uint64_t> limit = {})
      : path_(std::move(path)), fixed_limit_(limit) {}

  bool contains(const Place& place) const;
  bool has_states_after(const PrefixKey& before) const;
  // Of the files that hang after a prefix, or of any `most` of them.
  std::vector<std::vector<Token>> tails(Pool pool, const PrefixKey& before, size_t most = SIZE_MAX) const;
  // Marks the file as just used. False if there is none.
  bool renew(const Place& place) const;
  // False if the file is missing, is too short or fails its checksum.
  bool read(const Place& place, std::span<std::byte> bytes) const;
  // False if the file is still there.
  bool erase(const Place& place) const;

  // First makes room, by deleting the ends of the prefixes that were used longest ago. Returns false if the file is
  // there already, or if its own prefix takes all the room. Throws if it cannot write.
  bool write(const Place& place, std::span<const std::byte> bytes);

  Usage usage() const;
  uint64_t limit(uint64_t used) const;
  void clear() const;

 private:
  struct File;

  std::filesystem::path folder_of(Pool pool, const PrefixKey& before) const;
  std::filesystem::path path_of(const Place& place) const;
  std::vector<File> files() const;
  bool make_room(uint64_t size, const PrefixKey& before);

  std::filesystem::path path_;
  std::optional<uint64_t> fixed_limit_;
  uint64_t allowance_ = 0;       // bytes that may be written before the folder is measured again
  std::set<PrefixKey> cut_off_;  // prefixes that found no room when it last was, so that nothing after them is of use
};

}  // namespace brasa
