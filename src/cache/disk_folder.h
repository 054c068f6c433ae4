#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "cache/token_path.h"

namespace brasa {

// The files of the disk cache. A page or state is the file BEFORE/OWN.page or .state, where BEFORE is the key of the
// whole pages before it and OWN that key extended by its tail. So a lookup opens one folder and needs no index, and any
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

  std::vector<std::vector<Token>> tails(Pool pool, const PrefixKey& before) const;
  // False if the file is missing, has another size or fails its checksum.
  bool read(const Place& place, std::span<std::byte> bytes) const;
  // False if the file is still there.
  bool erase(const Place& place) const;

  // First makes room, by deleting the ends of the prefixes that were used longest ago. Throws if it cannot write.
  void write(const Place& place, std::span<const std::byte> bytes);

  Usage usage() const;
  uint64_t limit(uint64_t used) const;
  void clear() const;

 private:
  struct File;

  std::filesystem::path path_of(const Place& place) const;
  std::vector<File> files() const;
  void make_room(uint64_t size);

  std::filesystem::path path_;
  std::optional<uint64_t> fixed_limit_;
  uint64_t allowance_ = 0;  // bytes that may be written before the folder is measured again
};

}  // namespace brasa
