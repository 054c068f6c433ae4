#include "hub/selection.h"

#include <algorithm>
#include <array>
#include <optional>
#include <set>

#include "base/error.h"
#include "base/split_name.h"
#include "hub/text.h"

namespace brasa {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

// Vision projectors, importance matrices and draft heads are published as GGUF files too. A draft head's mark counts
// inside a name only in lower case, since "Qwen3.5-9B-MTP-Q4_K_M.gguf" is a whole model.
bool is_model_gguf(std::string_view path) {
  constexpr std::array kDraftMarks = {"mtp-", "eagle3-", "dflash-", "dspark-"};
  const std::string_view name = path.substr(path.rfind('/') + 1);
  const std::string capitals = to_upper(name);
  return capitals.ends_with(".GGUF") && !contains(capitals, "MMPROJ") && !contains(capitals, "IMATRIX") &&
         !to_upper(path).starts_with("MTP/") && std::ranges::none_of(kDraftMarks, [&](const char* mark) {
           return contains(name, mark) || capitals.starts_with(to_upper(mark));
         });
}

bool starts_word(std::string_view text, size_t at) { return at == 0 || !is_alphanumeric(text[at - 1]); }

// An underscore does not end a word: Q4_K is not Q4_K_M.
size_t word_end(std::string_view text, size_t at) {
  while (at < text.size() && (is_alphanumeric(text[at]) || text[at] == '_')) ++at;
  return at;
}

bool has_word(std::string_view text, std::string_view word) {
  for (size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
    if (starts_word(text, at) && word_end(text, at + word.size()) == at + word.size()) return true;
  }
  return false;
}

// The last word that names a weight format, or nothing. Earlier ones belong to the model's name, as in
// "GEMMA-3-QAT-Q4_0-Q8_0.GGUF".
std::string_view weight_format(std::string_view capitals) {
  constexpr std::array<std::string_view, 8> kFamilies = {"Q", "IQ", "TQ", "F", "BF", "FP", "MXFP", "NVFP"};
  for (size_t at = capitals.size(); at-- > 0;) {
    if (!starts_word(capitals, at)) continue;
    const std::string_view rest = capitals.substr(at);
    for (const std::string_view family : kFamilies) {
      if (rest.starts_with(family) && rest.size() > family.size() && is_digit(rest[family.size()])) {
        return rest.substr(0, word_end(rest, 0));
      }
    }
  }
  return {};
}

// `tag` may say more than the format, as "UD-Q4_K_XL" does, or be a publisher's own word. Any file has the empty tag.
bool has_tag(std::string_view path, std::string_view tag) {
  const std::string capitals = to_upper(path);
  const std::string_view format = weight_format(tag);
  return (tag.empty() || has_word(capitals, tag)) && (format.empty() || format == weight_format(capitals));
}

// Of several, the one with the shortest name, which is the plain one: X-Q4_K_M before X-UD-Q4_K_M.
std::optional<std::string> find_tagged(const std::vector<std::string>& paths, std::string_view tag) {
  std::optional<std::string> best;
  for (const std::string& path : paths) {
    if (has_tag(path, tag) && (!best || path.size() < best->size())) best = path;
  }
  return best;
}

// The defaults are llama-server's.
std::optional<std::string> find_quantization(const std::vector<std::string>& paths, std::string_view quantization) {
  if (!quantization.empty()) return find_tagged(paths, quantization);
  for (const char* tag : {kDefaultQuantization, "Q8_0", ""}) {
    if (auto path = find_tagged(paths, tag)) return path;
  }
  return std::nullopt;
}

std::string join(const std::set<std::string>& names) {
  constexpr size_t kMostNames = 50;
  std::string text;
  size_t count = 0;
  for (const std::string& name : names) {
    if (count == kMostNames) return std::format("{} and {} more", text, names.size() - count);
    text += (count++ == 0 ? "" : ", ") + name;
  }
  return names.empty() ? "no GGUF model" : text;
}

std::set<std::string> weight_formats(const std::vector<std::string>& paths) {
  std::set<std::string> formats;
  for (const std::string& path : paths) {
    const std::string format(weight_format(to_upper(path)));
    formats.insert(format.empty() ? path : format);
  }
  return formats;
}

}  // namespace

std::vector<std::string> choose_gguf(const HubModel& model, const Listing& listing) {
  std::vector<std::string> paths;
  for (const auto& [path, file] : listing) {
    if (is_model_gguf(path)) paths.push_back(path);
  }
  if (!model.file.empty() && !listing.contains(model.file)) {
    throw Error("{} has no file {}; it has {}", model.repository, model.file, join({paths.begin(), paths.end()}));
  }
  if (auto chosen = model.file.empty() ? find_quantization(paths, model.quantization) : model.file) {
    std::vector<std::string> parts = split_parts(*chosen);
    for (const std::string& part : parts) {
      if (!listing.contains(part)) throw Error("{} lacks {}, a part of the model", model.repository, part);
    }
    return parts;
  }
  if (listing.contains(kConfigFile) && (listing.contains(kWeightsFile) || listing.contains(kIndexFile))) return {};
  if (paths.empty()) throw Error("{} holds neither a GGUF model nor a safetensors checkpoint", model.repository);
  throw Error("{} has no {} file; it has {}", model.repository, model.quantization, join(weight_formats(paths)));
}

std::vector<std::string> checkpoint_files(const HubModel& model, const Listing& listing) {
  if (!listing.contains("tokenizer.json")) throw Error("{} has no tokenizer.json", model.repository);
  std::vector<std::string> paths;
  for (const char* path : {kConfigFile, "generation_config.json", "tokenizer.json", kTokenizerConfigFile,
                           "special_tokens_map.json", "chat_template.jinja", "chat_template.json"}) {
    if (listing.contains(path)) paths.emplace_back(path);
  }
  for (const auto& [path, file] : listing) {
    if (path.starts_with("additional_chat_templates/") && path.ends_with(".jinja")) paths.push_back(path);
  }
  return paths;
}

}  // namespace brasa
