#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "backends/vulkan/device_info.h"

// What was learnt on a device and can be learnt again. It holds for one driver and one build of Brasa.
namespace brasa::vulkan {

// Empty if the file is absent, damaged or out of date.
std::string read_kept_file(const std::filesystem::path& path, const DeviceInfo& device);
// A failure is only logged.
void write_kept_file(const std::filesystem::path& path, const DeviceInfo& device, std::string_view content);

}  // namespace brasa::vulkan
