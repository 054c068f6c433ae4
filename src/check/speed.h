#pragma once

#include <span>
#include <string>

#include "backends/vulkan/backend.h"
#include "backends/vulkan/ceilings.h"

namespace brasa::check {

// A table of kernels with their shares of the device's limits.
std::string describe_times(std::span<const vulkan::KernelTime> times, const vulkan::Ceilings& ceilings);

// Such tables for decoding and for prefill, on a few layers of the shapes of Qwen3.5-9B and of Qwen3.6-35B-A3B.
std::string time_kernels(const vulkan::DeviceInfo& device, const vulkan::Settings& settings,
                         const vulkan::Ceilings& ceilings);

}  // namespace brasa::check
