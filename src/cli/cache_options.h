#pragma once

#include <filesystem>
#include <optional>

#include "cli/flags.h"

namespace brasa {

// In the disk cache's folder: ChatSettings::turns_file.
inline constexpr std::string_view kTurnsFile = "generated.turns";

struct CacheOptions {
  FlagGroup flags();
  Flag folder_flag();

  // Of the disk tier. Throws an Error if none was named and the user has no cache folder.
  std::filesystem::path folder() const;
  // The same, unless the tier is off. Having no folder turns it off, with a warning.
  std::optional<std::filesystem::path> usable_folder() const;

  std::optional<int> pool_tokens;  // 0 for the trained context
  std::optional<size_t> memory_limit;
  bool reuse = true;
  bool use_disk = true;
  std::filesystem::path named_folder;
};

}  // namespace brasa
