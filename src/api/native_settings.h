#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace brasa {

// The choices behind llama-server's own routes.
struct NativeSettings {
  std::string model_path;
  std::vector<std::string> tags;
  bool lists_slots = true;
  std::filesystem::path slot_folder;  // when empty, slots cannot be saved, restored or erased
  int infill_tokens = 2048;           // that /infill keeps of the file around the cursor
  bool infill_suffix_first = false;
};

}  // namespace brasa
