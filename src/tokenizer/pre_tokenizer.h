#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace brasa {

// How a family of models prepares text for BPE. GGUF stores only the name.
struct PreTokenizer {
  std::string_view name;
  std::string_view pattern;     // each match is a word, and no token spans two words
  bool composes = false;        // text is first brought to Unicode's form NFC
  bool ignores_merges = false;  // a word that is a token is taken whole
  bool adds_bos = false;        // unless the vocabulary says otherwise
};

// Takes aliases too. Throws an Error that names an unknown one.
const PreTokenizer& find_pre_tokenizer(std::string_view name);

// The GGUF name for the `pre_tokenizer` object of a tokenizer.json. Throws an Error if it is none that Brasa has.
std::string name_pre_tokenizer(const nlohmann::ordered_json& description);

}  // namespace brasa
