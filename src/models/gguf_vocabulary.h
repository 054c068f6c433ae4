#pragma once

#include "tokenizer/vocabulary.h"
#include "weights/metadata.h"

namespace brasa {

// Both read the keys under `tokenizer.ggml`, and throw an Error for any vocabulary but a byte-level BPE one.
int read_vocabulary_size(const Metadata& metadata);
Vocabulary read_vocabulary(const Metadata& metadata);

}  // namespace brasa
