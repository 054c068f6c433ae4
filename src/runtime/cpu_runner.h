#pragma once

#include <memory>
#include <string>

#include "backends/cpu/backend.h"
#include "runtime/runner.h"

namespace brasa {

struct CpuSettings {
  int threads = 0;      // 0 for one on each physical core
  std::string kernels;  // an instruction set's name; empty for the fastest
  CacheTypes cache_types;
};

// A program on the CPU. It is made in two steps, so that the pools can be sized from needs() before any memory is used.
class CpuRunner : public Runner {
 public:
  // `program` must outlive the runner.
  CpuRunner(const ops::Program& program, const CpuSettings& settings, int batch_tokens, int batch_outputs);

  MemoryNeeds needs() const { return backend_.needs(); }
  std::string_view kernels_name() const { return kernels_.name; }
  int threads() const { return threads_; }
  void load(int pages, int states);

  const Capacity& capacity() const override { return capacity_; }
  int vocabulary_size() const override { return vocabulary_size_; }
  std::span<const float> run(const Batch& batch) override { return backend_.run(batch); }
  void copy_page(PageId from, PageId to) override;
  size_t bytes(Pool pool) const override { return memory_of(pool, 0).size(); }
  void export_bytes(Pool pool, int32_t id, std::span<std::byte> to) override;
  void import_bytes(Pool pool, int32_t id, std::span<const std::byte> from) override;

 private:
  std::span<std::byte> memory_of(Pool pool, int32_t id) const {
    return pool == Pool::kPages ? backend_.page(id) : backend_.state(id);
  }

  Capacity capacity_;
  int vocabulary_size_;
  const cpu::Kernels& kernels_;
  int threads_;
  cpu::Backend backend_;
};

// A loaded runner, for a caller that already knows the whole capacity.
std::unique_ptr<CpuRunner> make_cpu_runner(const ops::Program& program, const Capacity& capacity,
                                           const CpuSettings& settings = {});

}  // namespace brasa
