#include "cli/loaded_model.h"

#include <spdlog/spdlog.h>

#include <map>

#include "base/files.h"
#include "base/printable.h"
#include "base/progress.h"
#include "chat/token_roles.h"
#include "weights/recipe.h"

namespace brasa {
namespace {

// Everything that decides the values in pages and states. The program's own bytes stand for the version of its kernels.
std::string identity_of(const Model& model, const CpuRunner& runner, CacheTypes types) {
  const Mapping program = Mapping::of_file(program_file());
  std::string identity;
  for (const std::filesystem::path& part : model.file().paths()) identity += file_version(part) + "\n";
  return identity + std::format("{} {} {} {} {}", PrefixKey::root(model.metadata().encode()).hex(),
                                runner.kernels_name(), name_of(types.keys), name_of(types.values),
                                PrefixKey::root({program.data<char>(), program.bytes().size()}).hex());
}

std::optional<std::filesystem::path> disk_folder(const CacheOptions& cache) {
  if (!cache.use_disk || !cache.reuse) return std::nullopt;
  try {
    return cache.folder();
  } catch (const Error& error) {
    spdlog::warn("the disk cache is off: {}", error.what());
    return std::nullopt;
  }
}

void log_plan(const MemoryRequest& request, const MemoryPlan& plan, size_t process, CacheTypes types) {
  const MemoryNeeds& needs = request.needs;
  spdlog::info("memory at start: {} = weights {} + scratch {} + program {}",
               format_bytes(needs.weights + needs.scratch + process), format_bytes(needs.weights),
               format_bytes(needs.scratch), format_bytes(process));
  spdlog::info("memory when full: {} = that + pool {} ({} tokens, {}/{}) + states {} + cache {} + disk buffers {}",
               format_bytes(plan.when_full), format_bytes(plan.pool_bytes), plan.pages * kPageTokens,
               name_of(types.keys), name_of(types.values), format_bytes(plan.state_bytes), format_bytes(plan.cache_ram),
               format_bytes(request.other - std::min(process, request.other)));
  if (plan.when_full <= request.available) return;
  if (plan.when_full - needs.experts < request.available) {
    spdlog::warn("that is more than the {} available, so experts are paged in from the disk, which is slower",
                 format_bytes(request.available));
  } else {
    spdlog::warn("that is more than the {} available: lower -c, --cache-ram or -np", format_bytes(request.available));
  }
}

}  // namespace

LoadedModel::LoadedModel(const std::filesystem::path& path, const LoadOptions& loading, const ComputeOptions& compute,
                         int slots)
    : load_mode_(loading.mode),
      cache_types_(compute.cpu.cache_types),
      model_(path, loading.edits),
      tokenizer_(model_.vocabulary()),
      runner_(model_.program(), compute.cpu, std::max(compute.batch_tokens(), slots), slots) {}

MemoryRequest LoadedModel::memory_request(const CacheOptions& cache) const {
  const MemoryNeeds needs = runner_.needs();
  return {.needs = needs,
          .states = runner_.capacity().batch_outputs + kMostBorrowedStates,
          .other = resident_memory() + (cache.use_disk && cache.reuse ? disk_buffer_bytes(needs.page, needs.state) : 0),
          .available = available_memory(),
          .trained_context = model_.context_length(),
          .pool_tokens = cache.pool_tokens == 0 ? model_.context_length() : cache.pool_tokens,
          .cache_ram = cache.memory_limit};
}

Engine& LoadedModel::start(const CacheOptions& cache) {
  const int slots = runner_.capacity().batch_outputs;
  const auto folder = disk_folder(cache);
  const size_t process = resident_memory();
  const MemoryRequest request = memory_request(cache);
  const MemoryPlan plan = plan_memory(request);

  spdlog::info("model: {} ({}, {:.2f}B parameters, {}) from {}", printable(model_.name()), model_.family(),
               1e-9 * model_.parameter_count(), file_type(), printable(model_.file().paths().front().string()));
  spdlog::info("kernels: {} on {} threads", runner_.kernels_name(), runner_.threads());
  spdlog::info("context: {} tokens a request (trained on {}), {} requests at once; disk cache: {}", plan.context,
               model_.context_length(), slots, folder ? printable(folder->string()) : "off");
  log_plan(request, plan, process, cache_types_);

  model_.hold(load_mode_);
  runner_.load(plan.pages, request.states);
  CacheSettings cache_settings = {.memory_limit = plan.cache_ram};
  if (folder) cache_settings.disk.emplace(*folder);
  engine_ = std::make_unique<Engine>(runner_,
                                     EngineSettings{.context = plan.context,
                                                    .end_tokens = tokenizer_.end_tokens(),
                                                    .unused_tokens = tokenizer_.unused_tokens(),
                                                    .token_roles = token_roles(tokenizer_),
                                                    .identity = identity_of(model_, runner_, cache_types_)},
                                     std::move(cache_settings));
  return *engine_;
}

std::string LoadedModel::file_type() const {
  const auto label = model_.metadata().find<uint32_t>("general.file_type");
  for (const Recipe& recipe : recipes()) {
    if (recipe.file_type == label) return std::string(recipe.name);
  }
  std::map<WeightType, size_t> bytes;
  for (const Tensor& weight : model_.program().weights) bytes[weight.type] += weight.data.size();
  const auto commonest = std::ranges::max_element(bytes, {}, [](const auto& entry) { return entry.second; });
  return std::format("mostly {}", format_of(commonest->first).name);
}

}  // namespace brasa
