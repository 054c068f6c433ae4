#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

// What blogs and editors do to a command, and how to undo it.
namespace brasa {

// With "-" for each long dash or minus sign.
std::string with_plain_dashes(std::string_view text);

// Whether it starts with a dash of any kind, and is not a negative number.
bool is_flag(std::string_view word);

// The words that the shell would have made of the command as its author typed it. Curly quotes join words and go, as
// straight ones do; those inside them, or in JSON, become straight. No-break spaces beside a flag part words. A script
// saved with CRLF leaves a carriage return on its last word, which goes.
std::vector<std::string> undo_typography(std::span<const std::string> pasted);

}  // namespace brasa
