#pragma once

#include <filesystem>
#include <memory>

#include "cli/cache_options.h"
#include "cli/compute_options.h"
#include "cli/load_options.h"
#include "engine/engine.h"
#include "models/model.h"
#include "runtime/memory_plan.h"
#include "tokenizer/tokenizer.h"

namespace brasa {

// A model file with everything that generates from it.
class LoadedModel {
 public:
  // Opens and checks the file. `slots` generations can run at once; by default 16, or 4 on a full GPU.
  LoadedModel(const std::filesystem::path& path, const LoadOptions& loading, const ComputeOptions& compute,
              CacheOptions cache, std::optional<int> slots);

  // What the host's memory is planned from. It loads nothing.
  MemoryRequest memory_request() const;
  std::vector<std::string> describe_gpus() const;
  // Plans the memory, loads, and logs both. Once. `folder` is the disk cache's.
  Engine& start(const std::optional<std::filesystem::path>& folder);

  const Model& model() const { return model_; }
  const Tokenizer& tokenizer() const { return tokenizer_; }

  int slots() const { return placement_.batch_outputs; }
  size_t weight_bytes() const;
  // Such as "Q4_K_M".
  std::string file_type() const;

 private:
  LoadMode load_mode_;
  CacheTypes cache_types_;
  CacheOptions cache_;
  Model model_;
  Tokenizer tokenizer_;
  Placement placement_;
  ModelRunner runner_;
  std::unique_ptr<Engine> engine_;
};

}  // namespace brasa
