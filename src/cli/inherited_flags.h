#pragma once

#include "cli/flags.h"

namespace brasa {

// The flags of llama-server that set nothing in Brasa. One that Brasa makes needless costs a line in the log, one for a
// feature that leaves the answers as they are a warning, and one whose absence would change the answers is refused by
// name.
FlagGroup inherited_flags();

}  // namespace brasa
