#pragma once

#include <filesystem>
#include <string_view>

#include "weights/quantize.h"

namespace brasa {

// Throws an Error unless the checkpoint that this config.json describes is one that Brasa converts. It needs no other
// file, so it can run before the weights are downloaded.
void check_checkpoint_config(const std::filesystem::path& config);

// Turns the Hugging Face safetensors checkpoint in `folder` into a GGUF file, whose general.name is `name`. Whatever
// would keep the result from loading is an Error before anything is written, and after any failure `output` is as it
// was. Weights stream from their mapped files a few rows at a time.
void convert_checkpoint(const std::filesystem::path& folder, const std::filesystem::path& output, std::string_view name,
                        const Recipe& recipe, const QuantizeOptions& options = {});

}  // namespace brasa
