#include "backends/vulkan/pipelines.h"

#include <set>

#include "backends/vulkan/kept_file.h"
#include "backends/vulkan/spirv.h"
#include "base/parallel.h"

namespace brasa::vulkan {

Pipelines::Pipelines(const Device& device, std::optional<std::filesystem::path> file, int threads)
    : device_(device), file_(std::move(file)), threads_(threads) {
  const VkPushConstantRange arguments = {.stageFlags = VK_SHADER_STAGE_COMPUTE_BIT, .size = kArgumentBytes};
  layout_ = device.make(vk().CreatePipelineLayout, vk().DestroyPipelineLayout,
                        {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                         .pushConstantRangeCount = 1,
                         .pPushConstantRanges = &arguments},
                        "make a pipeline layout");
  const std::string saved = file_ ? read_kept_file(*file_, device.info()) : "";
  saved_bytes_ = saved.size();
  cache_ = device.make(vk().CreatePipelineCache, vk().DestroyPipelineCache,
                       {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                        .initialDataSize = saved.size(),
                        .pInitialData = saved.data()},
                       "make a pipeline cache");
}

void Pipelines::prepare(std::span<const CommandList> lists) {
  std::set<Kernel> missing;
  for (const CommandList& list : lists) {
    for (const Section& section : list.sections) {
      for (const auto& command : section.commands) {
        const auto* dispatch = std::get_if<Dispatch>(&command);
        if (dispatch != nullptr && !pipelines_.contains(dispatch->kernel)) missing.insert(dispatch->kernel);
      }
    }
  }
  const std::vector<Kernel> kernels(missing.begin(), missing.end());
  std::vector<Owned<VkPipeline>> compiled(kernels.size());
  parallel_for(kernels.size(), threads_, [&](size_t i) { compiled[i] = compile(kernels[i]); });
  for (size_t i = 0; i < kernels.size(); ++i) pipelines_.emplace(kernels[i], std::move(compiled[i]));
}

Owned<VkPipeline> Pipelines::compile(const Kernel& kernel) const {
  const std::span<const uint32_t> code = spirv_of(kernel.shader);
  const auto shader = device_.make(
      vk().CreateShaderModule, vk().DestroyShaderModule,
      {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = code.size_bytes(), .pCode = code.data()},
      "load a shader");
  std::vector<uint32_t> constants = {kernel.threads, device_.info().subgroup};
  constants.insert(constants.end(), kernel.constants.begin(), kernel.constants.end());
  std::vector<VkSpecializationMapEntry> entries(constants.size());
  for (uint32_t id = 0; id < entries.size(); ++id) entries[id] = {.constantID = id, .offset = 4 * id, .size = 4};
  const VkSpecializationInfo specialization = {.mapEntryCount = static_cast<uint32_t>(entries.size()),
                                               .pMapEntries = entries.data(),
                                               .dataSize = 4 * constants.size(),
                                               .pData = constants.data()};
  const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroup = {
      .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
      .requiredSubgroupSize = device_.info().subgroup};
  const VkComputePipelineCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .pNext = device_.info().subgroups.empty() ? nullptr : &subgroup,
                .flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = shader.get(),
                .pName = "main",
                .pSpecializationInfo = &specialization},
      .layout = layout()};
  VkPipeline pipeline = nullptr;
  check(vk().CreateComputePipelines(device_.handle(), cache_.get(), 1, &info, nullptr, &pipeline), "compile a shader");
  return {pipeline, {.device = device_.handle(), .destroy = vk().DestroyPipeline}};
}

void Pipelines::save() const {
  size_t size = 0;
  check(vk().GetPipelineCacheData(device_.handle(), cache_.get(), &size, nullptr), "read the pipeline cache");
  if (!file_ || size == saved_bytes_) return;
  std::string data(size, '\0');
  check(vk().GetPipelineCacheData(device_.handle(), cache_.get(), &size, data.data()), "read the pipeline cache");
  data.resize(size);
  write_kept_file(*file_, device_.info(), data);
}

}  // namespace brasa::vulkan
