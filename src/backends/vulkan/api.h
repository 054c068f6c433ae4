#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <string_view>
#include <vector>

// clang-format off
#define BRASA_VULKAN_FUNCTIONS(F) \
  F(AllocateCommandBuffers) F(AllocateMemory) F(BeginCommandBuffer) F(BindBufferMemory) F(CmdBindPipeline) \
  F(CmdCopyBuffer) F(CmdDispatch) F(CmdFillBuffer) F(CmdPipelineBarrier) F(CmdPushConstants) F(CmdResetQueryPool) \
  F(CmdWriteTimestamp) F(CreateBuffer) F(CreateCommandPool) F(CreateComputePipelines) F(CreateDevice) F(CreateFence) \
  F(CreatePipelineCache) F(CreatePipelineLayout) F(CreateQueryPool) F(CreateShaderModule) F(DestroyBuffer) \
  F(DestroyCommandPool) F(DestroyDevice) F(DestroyFence) F(DestroyPipeline) F(DestroyPipelineCache) \
  F(DestroyPipelineLayout) F(DestroyQueryPool) F(DestroyShaderModule) F(EndCommandBuffer) \
  F(EnumerateDeviceExtensionProperties) F(EnumeratePhysicalDevices) F(FreeMemory) F(GetBufferDeviceAddress) \
  F(GetBufferMemoryRequirements) F(GetDeviceQueue) F(GetPhysicalDeviceCooperativeMatrixPropertiesKHR) \
  F(GetPhysicalDeviceFeatures2) F(GetPhysicalDeviceMemoryProperties) F(GetPhysicalDeviceMemoryProperties2) \
  F(GetPhysicalDeviceProperties) F(GetPhysicalDeviceProperties2) F(GetPhysicalDeviceQueueFamilyProperties) \
  F(GetPipelineCacheData) F(GetQueryPoolResults) F(MapMemory) F(QueueSubmit) F(ResetCommandPool) F(ResetFences) \
  F(WaitForFences)
// clang-format on

namespace brasa::vulkan {

// The loader is opened at run time, so that Brasa starts on machines without one.
struct Api {
  VkInstance instance = nullptr;  // null if there is no loader or no driver
  bool has_loader = false;
#define BRASA_DECLARE(name) PFN_vk##name name = nullptr;
  BRASA_VULKAN_FUNCTIONS(BRASA_DECLARE)
#undef BRASA_DECLARE
};

const Api& vk();

// Throws an Error that names `action`. A lost device ends the process: it never comes back, and a service manager
// can start a new one.
void check(VkResult result, std::string_view action);

// Calls one of the functions that are first asked for a count and then for the items.
template <class Item>
std::vector<Item> enumerate(auto function, Item blank = {}) {
  uint32_t count = 0;
  function(&count, static_cast<Item*>(nullptr));
  std::vector<Item> items(count, blank);
  function(&count, items.data());
  items.resize(count);
  return items;
}

}  // namespace brasa::vulkan
