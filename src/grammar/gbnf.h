#pragma once

#include <string_view>

#include "grammar/ebnf.h"
#include "tokenizer/tokenizer.h"

namespace brasa {

// Translates llama.cpp's grammar notation. A token that it names stands for that token's text. Throws an Error that
// gives the line of a mistake.
Ebnf read_gbnf(std::string_view source, const Tokenizer& tokenizer);

}  // namespace brasa
