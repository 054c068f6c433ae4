#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>

namespace brasa {

// A range of virtual memory: a file's bytes, or zeros.
class Mapping {
 public:
  Mapping() = default;

  // A regular file, read-only. Throws an Error that names the path.
  static Mapping of_file(const std::filesystem::path& path);
  // Writable and zero-filled, on huge pages where the system has them. It costs nothing until it is touched.
  static Mapping of_zeros(size_t size);

  // Gives a mapping of zeros its memory now.
  void commit() const;

  std::span<const std::byte> bytes() const { return {start_.get(), start_.get_deleter().size}; }
  template <class T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(start_.get());
  }

 private:
  struct Unmap {
    size_t size;
    void operator()(std::byte* start) const;
  };
  Mapping(void* start, size_t size) : start_(static_cast<std::byte*>(start), Unmap{size}) {}

  std::unique_ptr<std::byte, Unmap> start_{nullptr, Unmap{0}};
};

// Reads mapped bytes into memory now, so that their first use does not wait for the disk.
void make_resident(std::span<const std::byte> bytes);

// Bytes of this process that are in memory.
size_t resident_memory();
// Bytes that this process could use without swapping, within the limit of its control group.
size_t available_memory();

}  // namespace brasa
