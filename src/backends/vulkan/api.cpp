#include "backends/vulkan/api.h"

#include <dlfcn.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"

namespace brasa::vulkan {
namespace {

#ifdef __APPLE__
constexpr const char* kLoader = "libvulkan.1.dylib";
#else
constexpr const char* kLoader = "libvulkan.so.1";
#endif

Api open_api() {
  void* library = dlopen(kLoader, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return {};
  Api api = {.has_loader = true};
  const auto find = reinterpret_cast<PFN_vkGetInstanceProcAddr>(dlsym(library, "vkGetInstanceProcAddr"));
  const auto create = reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance"));
  const auto list_extensions = reinterpret_cast<PFN_vkEnumerateInstanceExtensionProperties>(
      find(nullptr, "vkEnumerateInstanceExtensionProperties"));

  // The loader hides MoltenVK from programs that do not ask for it.
  const char* portability = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
  const bool has_portability = std::ranges::any_of(
      enumerate<VkExtensionProperties>([&](auto... rest) { list_extensions(nullptr, rest...); }),
      [&](const auto& extension) { return std::string_view(extension.extensionName) == portability; });
  const VkApplicationInfo application = {
      .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pApplicationName = "brasa", .apiVersion = VK_API_VERSION_1_3};
  const VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                     .flags = has_portability ? VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR : 0U,
                                     .pApplicationInfo = &application,
                                     .enabledExtensionCount = has_portability ? 1U : 0U,
                                     .ppEnabledExtensionNames = &portability};
  VkInstance instance = nullptr;
  if (create(&info, nullptr, &instance) != VK_SUCCESS) return api;
  api.instance = instance;
#define BRASA_FIND(name) api.name = reinterpret_cast<PFN_vk##name>(find(instance, "vk" #name));
  BRASA_VULKAN_FUNCTIONS(BRASA_FIND)
#undef BRASA_FIND
  return api;
}

}  // namespace

const Api& vk() {
  static const Api api = open_api();
  return api;
}

void check(VkResult result, std::string_view action) {
  switch (result) {
    case VK_SUCCESS:
      return;
    case VK_ERROR_DEVICE_LOST:
      spdlog::critical("the GPU was lost: its driver reset it or stopped. Brasa exits, so that it can be restarted");
      spdlog::shutdown();
      std::_Exit(EXIT_FAILURE);
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
      throw Error("cannot {}: the GPU's memory is full", action);
    case VK_ERROR_OUT_OF_HOST_MEMORY:
      throw Error("cannot {}: the host's memory is full", action);
    default:
      throw Error("cannot {}: Vulkan error {}", action, static_cast<int>(result));
  }
}

}  // namespace brasa::vulkan
