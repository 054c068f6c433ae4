#pragma once

#include <vector>

#include "cli/flags.h"
#include "models/model.h"

namespace brasa {

// llama-server's --rope-* and --yarn-* flags. Each adds an edit of the key that models/rope.h reads for it.
FlagGroup rope_flags(std::vector<MetadataEdit>& edits);

}  // namespace brasa
