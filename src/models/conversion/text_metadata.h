#pragma once

#include <filesystem>

#include "models/conversion/conversion.h"
#include "weights/metadata.h"

namespace brasa {

// Adds what a checkpoint's other files say about text: the vocabulary and its special tokens, the chat templates, and
// the sampling defaults. tokenizer.json is the only one that must be there.
void add_text_metadata(const std::filesystem::path& folder, const Conversion& conversion, Metadata& metadata);

}  // namespace brasa
