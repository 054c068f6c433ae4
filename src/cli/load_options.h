#pragma once

#include <vector>

#include "cli/flags.h"
#include "models/model.h"

namespace brasa {

// How a model's file is read, for every command that runs one.
struct LoadOptions {
  FlagGroup flags();

  std::vector<MetadataEdit> edits;
  LoadMode mode;
};

}  // namespace brasa
