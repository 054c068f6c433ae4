#pragma once

#include <functional>
#include <vector>

#include "cli/flags.h"
#include "sampling/settings.h"
#include "weights/metadata.h"

namespace brasa {

// The sampling flags. They are read before the model is, and win over its own defaults.
class SamplingOptions {
 public:
  FlagGroup flags();
  SamplingSettings settings(const Metadata& model, int vocabulary_size) const;

 private:
  using Edit = std::function<void(SamplingSettings&)>;
  void add(Edit edit);

  std::vector<Edit> edits_;
  std::vector<std::string> dry_breakers_;
};

}  // namespace brasa
