#include "backends/vulkan/kept_file.h"

#include <spdlog/spdlog.h>
#include <xxhash.h>

#include <fstream>
#include <sstream>

#include "base/atomic_file.h"
#include "base/error.h"
#include "base/files.h"

namespace brasa::vulkan {
namespace {

constexpr size_t kSealBytes = 16;

// Drivers trust the data of a pipeline cache, so it is checked here.
std::string seal_of(const DeviceInfo& device, std::string_view content) {
  const std::string identity = device.driver + file_version(program_file());
  const uint64_t seed = XXH3_64bits(identity.data(), identity.size());
  return std::format("{:016x}", XXH3_64bits_withSeed(content.data(), content.size(), seed));
}

}  // namespace

std::string read_kept_file(const std::filesystem::path& path, const DeviceInfo& device) {
  std::ostringstream whole;
  whole << std::ifstream(path, std::ios::binary).rdbuf();
  if (whole.view().size() < kSealBytes) return {};
  const std::string_view content = whole.view().substr(kSealBytes);
  return whole.view().starts_with(seal_of(device, content)) ? std::string(content) : "";
}

void write_kept_file(const std::filesystem::path& path, const DeviceInfo& device, std::string_view content) {
  try {
    std::filesystem::create_directories(path.parent_path());
    const std::string seal = seal_of(device, content);
    AtomicFile file(path, seal.size() + content.size());
    file.write(0, std::as_bytes(std::span(seal)));
    file.write(seal.size(), std::as_bytes(std::span(content)));
    file.commit();
  } catch (const std::runtime_error& error) {
    spdlog::warn("the next start will prepare the GPU again: {}", error.what());
  }
}

}  // namespace brasa::vulkan
