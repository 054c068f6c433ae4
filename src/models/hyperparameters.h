#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "weights/metadata.h"

namespace brasa {

// Limits far above any real model. Within them, every width that follows from the hyperparameters fits an int.
inline constexpr int kMaxLayers = 4096;
inline constexpr int kMaxHeads = 4096;
inline constexpr int kMaxHeadSize = 4096;
inline constexpr int kMaxExperts = 4096;
inline constexpr int kMaxExpertWidth = 1 << 17;
inline constexpr int kMaxWidth = 1 << 22;  // of an embedding, a feed-forward layer or a vocabulary
inline constexpr int kMaxContext = 1 << 30;

// The values of expert_gating_func.
inline constexpr uint32_t kSoftmaxGating = 1;
inline constexpr uint32_t kSigmoidGating = 2;

// The metadata keys under a family's name: "block_count" stands for "llama.block_count". A value that is missing and
// has no fallback, or is out of range, is an Error that names its key.
class Hyperparameters {
 public:
  explicit Hyperparameters(const Metadata& metadata)
      : metadata_(&metadata), family_(metadata.get<std::string_view>("general.architecture")) {}

  std::string_view family() const { return family_; }
  std::string key(std::string_view name) const { return std::format("{}.{}", family_, name); }

  template <class T>
  std::optional<T> find(std::string_view name) const {
    return metadata_->find<T>(key(name));
  }
  // From 1 to `limit`. An array with a value for each layer will do if they are all the same.
  int count(std::string_view name, int limit, std::optional<int> fallback = {}) const;
  // Finite and above zero.
  float positive(std::string_view name, std::optional<float> fallback = {}) const;

  int context_length() const { return count("context_length", kMaxContext); }

 private:
  const Metadata* metadata_;
  std::string_view family_;
};

}  // namespace brasa
