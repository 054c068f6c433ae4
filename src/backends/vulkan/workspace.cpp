#include "backends/vulkan/workspace.h"

namespace brasa::vulkan {

void normalize(const Workspace& workspace, CommandList& list, const DeviceNorm& norm, Address values, Address gate,
               uint32_t rows, uint32_t heads, uint32_t head_size) {
  struct Arguments {
    Address values, norm, gate;
    float epsilon;
  };
  const uint32_t threads = head_size > 256 ? 256 : workspace.device.subgroup;
  list.dispatch(
      {Shader::kNormalize, threads, head_size, heads, uint32_t{gate != 0}}, {.x = heads, .y = rows},
      Arguments{.values = values, .norm = workspace.address(norm.weights), .gate = gate, .epsilon = norm.epsilon});
}

}  // namespace brasa::vulkan
