#pragma once

#include "backends/vulkan/device_info.h"

namespace brasa::vulkan {

// What a device does in a second when it does nothing else.
struct Ceilings {
  double bytes = 0;       // read from its memory
  double multiplies = 0;  // of halves into floats on cooperative matrices; 0 without those
};

Ceilings measure_ceilings(const DeviceInfo& info);

}  // namespace brasa::vulkan
