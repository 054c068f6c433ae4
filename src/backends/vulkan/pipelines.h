#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <span>

#include "backends/vulkan/commands.h"
#include "backends/vulkan/device.h"

namespace brasa::vulkan {

// The kernels that the driver has compiled.
class Pipelines {
 public:
  // `file` keeps the driver's work for the next start.
  Pipelines(const Device& device, std::optional<std::filesystem::path> file, int threads);

  // Compiles, on several threads, those of the lists' kernels that are new.
  void prepare(std::span<const CommandList> lists);
  void save() const;

  VkPipeline operator[](const Kernel& kernel) const { return pipelines_.at(kernel).get(); }
  VkPipelineLayout layout() const { return layout_.get(); }

 private:
  Owned<VkPipeline> compile(const Kernel& kernel) const;

  const Device& device_;
  std::optional<std::filesystem::path> file_;
  int threads_;
  size_t saved_bytes_ = 0;
  Owned<VkPipelineLayout> layout_;
  Owned<VkPipelineCache> cache_;
  std::map<Kernel, Owned<VkPipeline>> pipelines_;
};

}  // namespace brasa::vulkan
