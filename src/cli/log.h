#pragma once

#include "cli/flags.h"

namespace brasa {

// What flags have to say is held back until the command is sure to start, so that one which is refused gives the line
// that says why and nothing else. So: hold_log, read the flags, open_log, check the rest, log_flag_notes.
void hold_log();
// From now on the log goes to standard error.
void open_log();
void log_flag_notes();

FlagGroup log_flags();

}  // namespace brasa
