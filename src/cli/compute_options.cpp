#include "cli/compute_options.h"

#include <spdlog/spdlog.h>

#include <array>
#include <boost/algorithm/string/case_conv.hpp>
#include <set>

#include "base/error.h"

namespace brasa {
namespace {

constexpr int kMostThreads = 1024;
constexpr int kLargestBatch = 65536;

CacheType parse_cache_type(std::string_view value) {
  const std::string name = boost::to_lower_copy(std::string(value));
  for (const CacheType type : {CacheType::kI16, CacheType::kF16, CacheType::kF32}) {
    if (name == name_of(type)) return type;
  }
  if (!std::set<std::string>{"bf16", "q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "iq4_nl"}.contains(name)) {
    throw Error("'{}' is not a cache type; use i16, f16 or f32", value);
  }
  spdlog::warn("the cache type {} is not available; i16 is used instead", name);
  return CacheType::kI16;
}

}  // namespace

Flag ComputeOptions::threads_flag() {
  return {"-t,--threads", "N", "LLAMA_ARG_THREADS", "default: one for each physical core",
          [this](std::string_view value) { cpu.threads = static_cast<int>(parse_integer(value, -1, kMostThreads)); }};
}

FlagGroup ComputeOptions::flags() {
  const auto set_size = [](int& size) {
    return [&size](std::string_view value) { size = static_cast<int>(parse_integer(value, 1, kLargestBatch)); };
  };
  const auto set_type = [](CacheType& type) {
    return [&type](std::string_view value) { type = parse_cache_type(value); };
  };
  return {"Computing",
          {threads_flag(),
           {"-ub,--ubatch-size", "N", "LLAMA_ARG_UBATCH", "the most tokens in one pass (default: 512)",
            set_size(micro_batch)},
           {"-b,--batch-size", "N", "LLAMA_ARG_BATCH", "the same; the smaller counts", set_size(batch)},
           {"-ctk,--cache-type-k", "TYPE", "LLAMA_ARG_CACHE_TYPE_K", "i16 (default), f16 or f32",
            set_type(cpu.cache_types.keys)},
           {"-ctv,--cache-type-v", "TYPE", "LLAMA_ARG_CACHE_TYPE_V", "i16 (default), f16 or f32",
            set_type(cpu.cache_types.values)},
           {"--kernels", "NAME", "BRASA_KERNELS", "avx512-vnni, avx2 or baseline (default: the fastest)",
            [this](std::string_view value) { cpu.kernels = cpu::choose_kernels(value).name; }}}};
}

}  // namespace brasa
