#pragma once

#include <cstdint>
#include <span>

#include "backends/vulkan/commands.h"

namespace brasa::vulkan {

// What the build compiled a shader to.
std::span<const uint32_t> spirv_of(Shader shader);

}  // namespace brasa::vulkan
