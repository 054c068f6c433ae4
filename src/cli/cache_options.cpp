#include "cli/cache_options.h"

#include <spdlog/spdlog.h>

#include "base/error.h"
#include "base/files.h"

namespace brasa {
namespace {

constexpr int kLargestPool = 1 << 26;  // tokens

}  // namespace

Flag CacheOptions::folder_flag() {
  return {"--cache-dir", "PATH", "BRASA_CACHE_DIR", "the disk cache (default: ~/.cache/brasa/prompts)",
          [this](std::string_view value) { named_folder = value; }};
}

FlagGroup CacheOptions::flags() {
  return {
      "Context and cache",
      {{"-c,--ctx-size", "N", "LLAMA_ARG_CTX_SIZE", "tokens in the pool that all requests share (default: what fits)",
        [this](std::string_view value) { pool_tokens = static_cast<int>(parse_integer(value, 0, kLargestPool)); }},
       {"-cram,--cache-ram", "MIB", "LLAMA_ARG_CACHE_RAM",
        "for snapshots and displaced pages (default: what fits, up to 8192)",
        [this](std::string_view value) {
          const int64_t mebibytes = parse_integer(value, -1);
          memory_limit = mebibytes < 0 ? std::nullopt : std::optional<size_t>(mebibytes << 20);
        }},
       folder_flag(),
       {"--no-cache-disk", "", "BRASA_NO_CACHE_DISK", "keep no prompts on disk",
        [this](std::string_view) { use_disk = false; }},
       {"--no-cache-prompt", "", "LLAMA_ARG_NO_CACHE_PROMPT", "reuse nothing unless a request asks",
        [this](std::string_view) { reuse = false; }},
       {"--cache-prompt", "", "LLAMA_ARG_CACHE_PROMPT", "", [this](std::string_view) { reuse = true; }}}};
}

std::filesystem::path CacheOptions::folder() const {
  return named_folder.empty() ? cache_folder() / "prompts" : named_folder;
}

std::optional<std::filesystem::path> CacheOptions::usable_folder() const {
  if (!use_disk || !reuse) return std::nullopt;
  try {
    return folder();
  } catch (const Error& error) {
    spdlog::warn("the disk cache is off: {}", error.what());
    return std::nullopt;
  }
}

}  // namespace brasa
