#include "runtime/cpu_runner.h"

#include <algorithm>

namespace brasa {

CpuRunner::CpuRunner(const ops::Program& program, const CpuSettings& settings, int batch_tokens, int batch_outputs)
    : capacity_{.batch_tokens = batch_tokens, .batch_outputs = batch_outputs},
      vocabulary_size_(program.vocabulary_size()),
      kernels_(cpu::choose_kernels(settings.kernels)),
      threads_(settings.threads > 0 ? settings.threads : cpu::usable_cores()),
      backend_(program, capacity_, settings.cache_types, kernels_, threads_) {}

void CpuRunner::load(int pages, int states) {
  capacity_.pages = pages;
  capacity_.states = needs().state > 0 ? states : 0;
  // Weights that were copied or locked are resident already.
  const bool fits = needs().weights + needs().scratch <= available_memory() + resident_memory();
  backend_.load(capacity_.pages, capacity_.states, !fits);
}

void CpuRunner::copy_page(PageId from, PageId to) { std::ranges::copy(backend_.page(from), backend_.page(to).begin()); }

void CpuRunner::export_bytes(Pool pool, int32_t id, std::span<std::byte> to) {
  std::ranges::copy(memory_of(pool, id), to.begin());
}

void CpuRunner::import_bytes(Pool pool, int32_t id, std::span<const std::byte> from) {
  std::ranges::copy(from, memory_of(pool, id).begin());
}

std::unique_ptr<CpuRunner> make_cpu_runner(const ops::Program& program, const Capacity& capacity,
                                           const CpuSettings& settings) {
  auto runner = std::make_unique<CpuRunner>(program, settings, capacity.batch_tokens, capacity.batch_outputs);
  runner->load(capacity.pages, capacity.states);
  return runner;
}

}  // namespace brasa
