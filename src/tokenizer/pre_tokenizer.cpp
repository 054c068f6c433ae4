#include "tokenizer/pre_tokenizer.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "base/json.h"

namespace brasa {
namespace {

// Every pattern matches at every position of valid text. Where a tokenizer.json spells one out, this is its spelling.
constexpr std::array kPreTokenizers = {
    PreTokenizer{
        .name = "gpt-2",
        .pattern = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)",
    },
    // GPT-2's, on the text between digits. So a digit is a word, and to the spaces before it, the end of the text.
    PreTokenizer{
        .name = "smollm",
        .pattern = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+|\s+(?![^\s\p{N}])|\s+)",
    },
    PreTokenizer{
        .name = "llama-bpe",
        .pattern = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|)"
                   R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
        .ignores_merges = true,
        .adds_bos = true,
    },
    PreTokenizer{
        .name = "qwen2",
        .pattern = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|)"
                   R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
        .composes = true,
    },
    PreTokenizer{
        .name = "qwen35",
        .pattern = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}|)"
                   R"( ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
        .composes = true,
    },
    PreTokenizer{
        .name = "minimax-m2",
        .pattern = R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
                   R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
                   R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
                   R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
                   R"(\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)",
        .composes = true,
    },
};

constexpr std::pair<std::string_view, std::string_view> kAliases[] = {
    {"llama3", "llama-bpe"},
    {"llama-v3", "llama-bpe"},
    {"deepseek-r1-qwen", "qwen2"},
    {"starcoder", "smollm"},
};

// Null when it is absent, so that a description of any shape can be inspected.
const Json& member(const Json& object, const char* key) {
  static const Json kAbsent;
  return object.contains(key) ? object[key] : kAbsent;
}

// The last step of every supported description. With `splits`, it also applies GPT-2's pattern.
bool is_byte_level(const Json& step, bool splits) {
  return member(step, "type") == "ByteLevel" && member(step, "add_prefix_space") == false &&
         (member(step, "use_regex") != false) == splits;
}

bool isolates_digits(const Json& step) {
  return member(step, "type") == "Digits" && member(step, "individual_digits") == true;
}

// Isolating the matches and removing all else are the same, because the patterns leave nothing unmatched.
bool splits_by(const Json& step, std::string_view pattern) {
  return member(step, "type") == "Split" && member(member(step, "pattern"), "Regex") == pattern &&
         member(step, "behavior") == (member(step, "invert") == true ? "Removed" : "Isolated");
}

}  // namespace

const PreTokenizer& find_pre_tokenizer(std::string_view name) {
  for (const auto& [alias, original] : kAliases) {
    if (name == alias) name = original;
  }
  const auto* found = std::ranges::find(kPreTokenizers, name, &PreTokenizer::name);
  if (found == kPreTokenizers.end()) throw Error("the pre-tokenizer '{:.64}' is not supported", name);
  return *found;
}

std::string name_pre_tokenizer(const Json& description) {
  if (is_byte_level(description, true)) return "gpt-2";
  const Json& steps = member(description, "pretokenizers");
  if (steps.is_array() && steps.size() == 2) {
    if (isolates_digits(steps[0]) && is_byte_level(steps[1], true)) return "smollm";
    for (const PreTokenizer& known : kPreTokenizers) {
      if (splits_by(steps[0], known.pattern) && is_byte_level(steps[1], false)) return std::string(known.name);
    }
  }
  throw Error("the pre-tokenizer in tokenizer.json is not supported: {:.400}", description.dump());
}

}  // namespace brasa
