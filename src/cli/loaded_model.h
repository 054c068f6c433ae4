#pragma once

#include <filesystem>
#include <memory>

#include "cli/cache_options.h"
#include "cli/compute_options.h"
#include "engine/engine.h"
#include "models/model.h"
#include "tokenizer/tokenizer.h"

namespace brasa {

// A model file with everything that generates from it. Constructing it plans the memory, loads, and logs both.
class LoadedModel {
 public:
  // `slots` generations can run at once.
  LoadedModel(const std::filesystem::path& path, const ComputeOptions& compute, const CacheOptions& cache, int slots);

  const Model& model() const { return model_; }
  const Tokenizer& tokenizer() const { return tokenizer_; }
  Engine& engine() { return *engine_; }

  size_t weight_bytes() const { return runner_.needs().weights; }
  // Such as "Q4_K_M".
  std::string file_type() const;

 private:
  Model model_;
  Tokenizer tokenizer_;
  CpuRunner runner_;
  std::unique_ptr<Engine> engine_;
};

}  // namespace brasa
