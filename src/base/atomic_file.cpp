#include "base/atomic_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <utility>

#include "base/error.h"

namespace brasa {

AtomicFile::AtomicFile(std::filesystem::path path, uint64_t size, std::filesystem::perms mode)
    : path_(std::move(path)), temporary_path_(path_.string() + ".partial") {
  // Renaming would replace a device or a pipe.
  if (struct stat status = {}; stat(path_.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    throw Error("cannot write {}: it is not a file", path_.string());
  }
  open_locked(mode);
  try {
    struct statvfs disk = {};
    if (ftruncate(descriptor_, 0) != 0 || fstatvfs(descriptor_, &disk) != 0) fail();
    if (const uint64_t available = disk.f_bavail * disk.f_frsize; available < size) {
      throw Error("not enough disk space for {}: it needs {} MiB and {} MiB are free", path_.string(), (size >> 20) + 1,
                  available >> 20);
    }
    if (ftruncate(descriptor_, size) != 0) fail();
  } catch (...) {
    discard();
    throw;
  }
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) discard();
}

// The writer that held the lock before may have renamed or removed the file that was opened, hence the loop.
void AtomicFile::open_locked(std::filesystem::perms mode) {
  for (;; close(descriptor_)) {
    descriptor_ = open(temporary_path_.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, static_cast<mode_t>(mode));
    if (descriptor_ < 0) fail();
    struct stat opened = {};
    if (flock(descriptor_, LOCK_EX) != 0 || fstat(descriptor_, &opened) != 0) {
      close(descriptor_);
      fail();
    }
    if (struct stat named = {}; stat(temporary_path_.c_str(), &named) == 0 && named.st_ino == opened.st_ino) return;
  }
}

void AtomicFile::write(uint64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (written < 0) fail();
    offset += written;
    bytes = bytes.subspan(written);
  }
}

void AtomicFile::commit() {
  if (fsync(descriptor_) != 0 || rename(temporary_path_.c_str(), path_.c_str()) != 0) fail();
  close(std::exchange(descriptor_, -1));
}

void AtomicFile::discard() {
  unlink(temporary_path_.c_str());
  close(descriptor_);
}

void AtomicFile::fail() const { throw_system_error("cannot write " + path_.string()); }

}  // namespace brasa
