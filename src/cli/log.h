#pragma once

#include "cli/flags.h"

namespace brasa {

// Sends the log to standard error. Its lines are held back until release_log, so that a command line which is refused
// gives the one line that says why and nothing else.
void start_log();
void release_log();

FlagGroup log_flags();

}  // namespace brasa
