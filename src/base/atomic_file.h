#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

namespace brasa {

// A new file of known size that appears under its name whole or not at all. Until commit() it is PATH.partial, and
// whatever has the final name is untouched. Writers of one path take turns, and each takes over what a killed one
// left. Errors name the final path.
class AtomicFile {
 public:
  // The file starts as `size` zeros, and may grow. Throws if the disk has no room for them.
  AtomicFile(std::filesystem::path path, uint64_t size, std::filesystem::perms mode = std::filesystem::perms{0666});
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  // Several threads may write at once.
  void write(uint64_t offset, std::span<const std::byte> bytes);
  // Flushes the file to the disk and gives it its name.
  void commit();

 private:
  void open_locked(std::filesystem::perms mode);
  void discard();
  [[noreturn]] void fail() const;

  std::filesystem::path path_;
  std::filesystem::path temporary_path_;
  int descriptor_ = -1;
};

}  // namespace brasa
