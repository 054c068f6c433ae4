#pragma once

#include <vector>

#include "engine/landmarks.h"
#include "tokenizer/tokenizer.h"

namespace brasa {

// What each token says about the shape of a conversation, from its spelling.
std::vector<TokenRole> token_roles(const Tokenizer& tokenizer);

}  // namespace brasa
