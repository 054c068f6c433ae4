#include "base/memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <string>

#include "base/error.h"

namespace brasa {
namespace {

size_t system_page_size() { return sysconf(_SC_PAGESIZE); }

// The value of a line such as "MemAvailable:  123 kB", in bytes.
size_t read_kilobytes(const char* path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key)) return std::stoull(line.substr(key.size())) * 1024;
  }
  throw Error("cannot read {} from {}", key, path);
}

// The tightest memory.max on the way from this process's control group to the root: systemd's MemoryMax, or a
// container's limit.
size_t control_group_limit() {
  size_t limit = SIZE_MAX;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::/")) continue;
    for (std::filesystem::path group = line.substr(4);; group = group.parent_path()) {
      if (size_t bytes = 0; std::ifstream("/sys/fs/cgroup" / group / "memory.max") >> bytes) {
        limit = std::min(limit, bytes);
      }
      if (group.empty()) break;
    }
  }
  return limit;
}

}  // namespace

Mapping Mapping::of_file(const std::filesystem::path& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) throw_system_error("cannot open " + path.string());
  const std::unique_ptr<const int, void (*)(const int*)> closer(&file, [](const int* opened) { close(*opened); });
  struct stat status = {};
  if (fstat(file, &status) != 0) throw_system_error("cannot read " + path.string());
  if (!S_ISREG(status.st_mode)) throw Error("{} is not a file", path.string());
  if (status.st_size == 0) return {};
  void* start = mmap(nullptr, status.st_size, PROT_READ, MAP_SHARED, file, 0);
  if (start == MAP_FAILED) throw_system_error("cannot map " + path.string());
  return {start, static_cast<size_t>(status.st_size)};
}

Mapping Mapping::of_zeros(size_t size) {
  if (size == 0) return {};
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) throw_system_error(std::format("cannot reserve {} MiB of memory", size >> 20));
  madvise(start, size, MADV_HUGEPAGE);
  return {start, size};
}

void Mapping::commit() const {
  const size_t step = system_page_size();
  for (size_t at = 0; at < bytes().size(); at += step) data<volatile std::byte>()[at] = {};
}

void Mapping::Unmap::operator()(std::byte* start) const { munmap(start, size); }

void make_resident(std::span<const std::byte> bytes) {
  const size_t step = system_page_size();
  for (size_t at = 0; at < bytes.size(); at += step) *static_cast<const volatile std::byte*>(&bytes[at]);
}

size_t resident_memory() { return read_kilobytes("/proc/self/status", "VmRSS:"); }

size_t available_memory() { return std::min(read_kilobytes("/proc/meminfo", "MemAvailable:"), control_group_limit()); }

}  // namespace brasa
