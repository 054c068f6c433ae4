#pragma once

#include <algorithm>

#include "cli/flags.h"
#include "ops/cache_format.h"
#include "runtime/cpu_runner.h"

namespace brasa {

// How a model is run, for every command that runs one.
struct ComputeOptions {
  FlagGroup flags();
  Flag threads_flag();

  int threads() const { return cpu.threads > 0 ? cpu.threads : cpu::usable_cores(); }
  int batch_tokens() const { return std::min(batch, micro_batch); }

  CpuSettings cpu;
  int batch = 2048;
  int micro_batch = 512;
};

}  // namespace brasa
