#include "cache/disk_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <unordered_map>

#include "base/error.h"

namespace brasa {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kLargestLimit = uint64_t{10} << 30;
constexpr size_t kKeyDigits = 32;
constexpr std::string_view kUnfinished = ".part";

// In the byte order of the machine, whose kind is part of every key.
struct Header {
  uint64_t checksum;  // of the bytes that follow the header, seeded with the place's own key
  int32_t tail_size;
  Token tail[kPageTokens];
  int32_t padding;
};

using Stream = std::unique_ptr<std::FILE, decltype([](std::FILE* file) { std::fclose(file); })>;

std::string_view extension(Pool pool) { return pool == Pool::kPages ? ".page" : ".state"; }

bool starts_with_key(std::string_view name) {
  return name.size() >= kKeyDigits && name.substr(0, kKeyDigits).find_first_not_of("0123456789abcdef") == name.npos;
}

uint64_t checksum(const Place& place, std::span<const std::byte> bytes) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), place.before.extended(place.tail).words[0]);
}

// The entries of a folder; none if it cannot be read.
std::vector<fs::directory_entry> entries(const fs::path& folder, size_t most = SIZE_MAX) {
  std::vector<fs::directory_entry> found;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator() && found.size() < most;
       entry.increment(error)) {
    if (starts_with_key(entry->path().filename().string())) found.push_back(*entry);
  }
  return found;
}

// Also removes the file's folder, if that empties it.
bool remove_file(const fs::path& file) {
  const bool gone = unlink(file.c_str()) == 0 || errno == ENOENT;
  rmdir(file.parent_path().c_str());
  return gone;
}

void make_private_folder(const fs::path& folder) {
  if (mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) throw_system_error("cannot create " + folder.string());
}

bool is_there(const fs::path& path) { return access(path.c_str(), F_OK) == 0; }

bool touch(const fs::path& file) { return utimensat(AT_FDCWD, file.c_str(), nullptr, 0) == 0; }

}  // namespace

struct DiskFolder::File {
  fs::path path;
  uint64_t bytes;
  fs::file_time_type used;
};

fs::path DiskFolder::folder_of(Pool pool, const PrefixKey& before) const {
  return path_ / before.hex().append(pool == Pool::kPages ? "" : ".states");
}

fs::path DiskFolder::path_of(const Place& place) const {
  return folder_of(place.pool, place.before) / place.before.extended(place.tail).hex().append(extension(place.pool));
}

bool DiskFolder::contains(const Place& place) const { return is_there(path_of(place)); }

bool DiskFolder::has_states_after(const PrefixKey& before) const { return is_there(folder_of(Pool::kStates, before)); }

bool DiskFolder::renew(const Place& place) const { return touch(path_of(place)) || contains(place); }

std::vector<std::vector<Token>> DiskFolder::tails(Pool pool, const PrefixKey& before, size_t most) const {
  std::vector<std::vector<Token>> found;
  for (const fs::directory_entry& entry : entries(folder_of(pool, before), most)) {
    if (entry.path().extension() != extension(pool)) continue;
    const Stream stream(std::fopen(entry.path().c_str(), "rbe"));
    Header header{};
    const bool whole = stream && std::fread(&header, sizeof header, 1, stream.get()) == 1;
    Place place = {.pool = pool, .before = before};
    place.tail.assign(header.tail, header.tail + std::clamp(header.tail_size, 0, kPageTokens));
    if (whole && path_of(place) == entry.path()) {
      found.push_back(std::move(place.tail));
    } else if (stream) {
      remove_file(entry.path());  // or it would stand in the way of a sound copy
    }
  }
  return found;
}

bool DiskFolder::read(const Place& place, std::span<std::byte> bytes) const {
  const fs::path path = path_of(place);
  const Stream stream(std::fopen(path.c_str(), "rbe"));
  Header header{};
  if (!stream || std::fread(&header, sizeof header, 1, stream.get()) != 1 ||
      std::fread(bytes.data(), bytes.size(), 1, stream.get()) != 1 || header.checksum != checksum(place, bytes)) {
    return false;
  }
  touch(path);
  return true;
}

bool DiskFolder::erase(const Place& place) const { return remove_file(path_of(place)); }

bool DiskFolder::write(const Place& place, std::span<const std::byte> bytes) {
  if (renew(place)) return false;
  fs::create_directories(fs::absolute(path_ / "..").lexically_normal());
  make_private_folder(path_);
  const PrefixKey own = place.before.extended(place.tail);
  if (cut_off_.contains(place.before) || !make_room(sizeof(Header) + bytes.size(), place.before)) {
    if (place.pool == Pool::kPages) cut_off_.insert(own);
    return false;
  }
  if (place.pool == Pool::kPages) cut_off_.erase(own);
  const fs::path path = path_of(place);
  make_private_folder(path.parent_path());

  Header header = {.checksum = checksum(place, bytes), .tail_size = static_cast<int32_t>(place.tail.size())};
  std::ranges::copy(place.tail, header.tail);
  std::string temporary = path.string() + ".XXXXXX" + std::string(kUnfinished);
  const int descriptor = mkostemps(temporary.data(), kUnfinished.size(), O_CLOEXEC);  // with mode 0600
  if (descriptor < 0) throw_system_error("cannot write in " + path_.string());
  const Stream stream(fdopen(descriptor, "wb"));
  // No fsync: a file that a power cut leaves hollow fails its checksum.
  if (!stream || std::fwrite(&header, sizeof header, 1, stream.get()) != 1 ||
      std::fwrite(bytes.data(), bytes.size(), 1, stream.get()) != 1 || std::fflush(stream.get()) != 0 ||
      std::rename(temporary.c_str(), path.c_str()) != 0) {
    const int cause = errno;
    remove_file(temporary);
    errno = cause;
    throw_system_error("cannot write in " + path_.string());
  }
  return true;
}

std::vector<DiskFolder::File> DiskFolder::files() const {
  std::vector<File> found;
  for (const fs::directory_entry& folder : entries(path_)) {
    for (const fs::directory_entry& entry : entries(folder.path())) {
      const fs::path kind = entry.path().extension();
      if (kind != extension(Pool::kPages) && kind != extension(Pool::kStates) && kind != kUnfinished) continue;
      std::error_code no_size;
      std::error_code no_time;
      File file = {.path = entry.path(), .bytes = entry.file_size(no_size), .used = entry.last_write_time(no_time)};
      if (!no_size && !no_time) found.push_back(std::move(file));
    }
  }
  return found;
}

uint64_t DiskFolder::limit(uint64_t used) const {
  if (fixed_limit_) return *fixed_limit_;
  fs::path existing = fs::absolute(path_);
  while (!is_there(existing)) existing = existing.parent_path();
  return std::min(kLargestLimit, (fs::space(existing).available + used) / 10);
}

// The folder is measured again after each sixteenth of the limit, which also takes in what other servers wrote.
bool DiskFolder::make_room(uint64_t size, const PrefixKey& before) {
  if (size <= allowance_) {
    allowance_ -= size;
    return true;
  }
  cut_off_.clear();
  std::vector<File> all = files();
  uint64_t used = 0;
  for (const File& file : all) used += file.bytes;
  const uint64_t most = limit(used);
  if (size > most) throw Error("its limit of {} MiB is too small for this model", most >> 20);
  const uint64_t wanted = std::max(size, most / 16);

  // A page counts as used whenever something after it was. So walk from the newest file up to its root, then from the
  // next newest, and so on: that lists the files in the order in which they deserve to stay.
  std::ranges::sort(all, std::greater(), &File::used);
  std::unordered_map<std::string, const File*> unlisted;  // by name
  for (const File& file : all) unlisted.emplace(file.path.filename(), &file);
  std::vector<const File*> deserving;
  const auto list_from_root = [&](const std::string& name) {
    const size_t start = deserving.size();
    for (auto link = unlisted.find(name); link != unlisted.end();) {
      deserving.push_back(link->second);
      unlisted.erase(link);
      link = unlisted.find(deserving.back()->path.parent_path().stem().concat(extension(Pool::kPages)));
    }
    std::reverse(deserving.begin() + start, deserving.end());
  };
  list_from_root(before.hex().append(extension(Pool::kPages)));
  const size_t needed = deserving.size();  // by the new file
  for (const File& newest : all) list_from_root(newest.path.filename());

  for (; used + wanted > most && deserving.size() > needed; deserving.pop_back()) {
    if (!remove_file(deserving.back()->path)) throw Error("cannot delete from {}", path_.string());
    used -= deserving.back()->bytes;
  }
  if (used + size > most) return false;
  allowance_ = std::min(wanted, most - used) - size;
  return true;
}

DiskFolder::Usage DiskFolder::usage() const {
  Usage usage;
  for (const File& file : files()) {
    usage.bytes += file.bytes;
    usage.pages += file.path.extension() == extension(Pool::kPages) ? 1 : 0;
    usage.states += file.path.extension() == extension(Pool::kStates) ? 1 : 0;
  }
  return usage;
}

void DiskFolder::clear() const {
  for (const File& file : files()) {
    if (!remove_file(file.path)) throw Error("cannot delete {}", file.path.string());
  }
}

}  // namespace brasa
