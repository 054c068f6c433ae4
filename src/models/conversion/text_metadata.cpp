#include "models/conversion/text_metadata.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <climits>
#include <map>
#include <string>
#include <vector>

#include "base/json.h"
#include "tokenizer/pre_tokenizer.h"
#include "tokenizer/vocabulary.h"

namespace brasa {
namespace {

// A normalizer or post-processor is one step, or a Sequence with its steps under `key`.
std::vector<JsonValue> steps_of(const JsonValue& stage, std::string_view key) {
  if (!stage) return {};
  return stage["type"].text() == "Sequence" ? stage[key].items() : std::vector{stage};
}

std::string read_pre_tokenizer(const JsonValue& tokenizer) {
  const JsonValue model = tokenizer["model"];
  if (model["byte_fallback"].flag(false))
    throw Error("the vocabulary is SentencePiece, but only byte-level BPE is supported");
  if (model["type"] && model["type"].text() != "BPE") model["type"].refuse("BPE");
  for (const JsonValue& step : steps_of(tokenizer["normalizer"], "normalizers")) {
    if (step["type"].text() != "NFC") step["type"].refuse("NFC");
  }
  return name_pre_tokenizer(tokenizer["pre_tokenizer"].to_json());
}

struct Tokens {
  std::vector<std::string> texts;
  std::vector<TokenType> types;
};

// Some models leave tokens such as <|fim_prefix|> unmarked, though users' text should never produce them.
TokenType type_of_added_token(const JsonValue& token) {
  const std::string& text = token["content"].text();
  const bool looks_special =
      (text.starts_with("<|") && text.ends_with("|>")) || (text.starts_with("<｜") && text.ends_with("｜>"));
  return token["special"].flag(false) || looks_special ? TokenType::kControl : TokenType::kUserDefined;
}

// The embedding often has more rows than the tokenizer has tokens. The rest become filler.
Tokens read_tokens(const JsonValue& tokenizer, const JsonValue& tokenizer_config, int size) {
  Tokens tokens{.texts = std::vector<std::string>(size), .types = std::vector(size, TokenType::kUnused)};
  const auto put = [&](int id, std::string_view text, TokenType type) {
    if (id >= size) throw Error("the tokenizer has a token {}, but vocab_size is only {}", id, size);
    tokens.texts[id] = text;
    tokens.types[id] = type;
  };
  for (const auto& [text, id] : tokenizer["model"]["vocab"].members()) {
    put(id.integer(0, INT_MAX), text, TokenType::kNormal);
  }
  for (const JsonValue& token : tokenizer["added_tokens"].items()) {
    put(token["id"].integer(0, INT_MAX), token["content"].text(), type_of_added_token(token));
  }
  for (const auto& [key, token] : tokenizer_config["added_tokens_decoder"].members()) {
    int id = -1;
    if (std::from_chars(key.begin(), key.end(), id).ptr != key.end() || id < 0) token.refuse("under a token's id");
    put(id, token["content"].text(), type_of_added_token(token));
  }
  for (int id = 0; id < size; ++id) {
    if (tokens.types[id] == TokenType::kUnused) tokens.texts[id] = std::format("[PAD{}]", id);
  }
  return tokens;
}

// Each is "left right", or since tokenizers 0.20 ["left", "right"].
std::vector<std::string> read_merges(const JsonValue& list) {
  if (!list) list.refuse("a list");
  std::vector<std::string> merges;
  for (const JsonValue& merge : list.items()) {
    if (merge.is_text()) {
      merges.push_back(merge.text());
      continue;
    }
    const std::vector<JsonValue> pair = merge.items();
    if (pair.size() != 2) merge.refuse("a pair of tokens");
    merges.push_back(pair[0].text() + " " + pair[1].text());
  }
  return merges;
}

// The token that the post-processor puts before every text, if any.
std::optional<std::string> leading_token(const JsonValue& tokenizer) {
  for (const JsonValue& step : steps_of(tokenizer["post_processor"], "processors")) {
    const std::vector<JsonValue> pieces = step["single"].items();
    if (!pieces.empty() && pieces[0]["SpecialToken"]) return pieces[0]["SpecialToken"]["id"].text();
  }
  return std::nullopt;
}

// From one id or a list of them, without those outside the vocabulary, such as -1.
std::vector<uint32_t> read_ids(const JsonValue& value, int size) {
  std::vector<uint32_t> ids;
  for (const JsonValue& item : value && !value.is_list() ? std::vector{value} : value.items()) {
    if (const int id = item.integer(INT_MIN, INT_MAX); id >= 0 && id < size) ids.push_back(id);
  }
  return ids;
}

// tokenizer_config.json names a token by its text, and wins over config.json, which gives an id.
void add_special_tokens(const Tokens& tokens, const JsonValue& tokenizer, const JsonValue& tokenizer_config,
                        const Conversion& conversion, Metadata& metadata) {
  const std::optional<std::string> leading = leading_token(tokenizer);
  const std::pair<std::string, std::string> roles[] = {
      {"bos", "bos"}, {"eos", "eos"}, {"unk", "unknown"}, {"pad", "padding"}};
  for (const auto& [role, gguf_role] : roles) {
    const JsonValue named = tokenizer_config[role + "_token"];
    std::optional<std::string> text = role == "bos" ? leading : std::nullopt;
    if (named) text = (named.is_text() ? named : named["content"]).text();
    std::vector<uint32_t> ids = read_ids(conversion.setting(role + "_token_id"), conversion.vocabulary_size());
    if (const auto found = std::ranges::find(tokens.texts, text); found != tokens.texts.end()) {
      ids = {static_cast<uint32_t>(found - tokens.texts.begin())};
    }
    if (!ids.empty()) metadata.set(std::format("tokenizer.ggml.{}_token_id", gguf_role), ids.front());
  }
  metadata.set("tokenizer.ggml.add_bos_token", tokenizer_config["add_bos_token"].flag(leading.has_value()));
  if (const JsonValue add_eos = tokenizer_config["add_eos_token"]) {
    metadata.set("tokenizer.ggml.add_eos_token", add_eos.flag(false));
  }
}

// transformers stops at any token of a list. GGUF has three keys for them.
void add_end_tokens(const std::vector<uint32_t>& ids, Metadata& metadata) {
  static constexpr const char* kKeys[] = {"tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id",
                                          "tokenizer.ggml.eom_token_id"};
  for (const uint32_t id : ids) {
    const auto* key = std::ranges::find_if(kKeys, [&](const char* name) { return metadata.get(name, id) == id; });
    if (key == std::end(kKeys)) {
      spdlog::warn("GGUF has room for three end tokens: token {} and those listed after it are left out", id);
      return;
    }
    metadata.set(*key, id);
  }
}

// By name, with "default" for the main one. As in transformers, files of their own win over tokenizer_config.json.
std::map<std::string, std::string> read_chat_templates(const std::filesystem::path& folder,
                                                       const JsonValue& tokenizer_config) {
  std::map<std::string, std::string> templates;
  if (const auto file = folder / "chat_template.jinja"; exists(file)) templates["default"] = read_checkpoint_text(file);
  if (const auto others = folder / "additional_chat_templates"; is_directory(others)) {
    for (const std::filesystem::path& file : std::filesystem::directory_iterator(others)) {
      if (file.extension() == ".jinja") templates[file.stem().string()] = read_checkpoint_text(file);
    }
  }
  if (!templates.empty()) return templates;

  JsonValue stored = tokenizer_config["chat_template"];
  if (!stored) stored = JsonValue::read_if_present(folder / "chat_template.json")["chat_template"];
  if (stored.is_text()) return {{"default", stored.text()}};
  for (const JsonValue& variant : stored.items()) templates[variant["name"].text()] = variant["template"].text();
  return templates;
}

void add_chat_templates(const std::map<std::string, std::string>& templates, Metadata& metadata) {
  std::vector<std::string> variants;
  for (const auto& [name, text] : templates) {
    if (name == "default") {
      metadata.set("tokenizer.chat_template", text);
      continue;
    }
    std::string& variant = variants.emplace_back(name);
    std::ranges::replace_if(variant, [](unsigned char letter) { return !std::isalnum(letter); }, '_');
    metadata.set("tokenizer.chat_template." + variant, text);
  }
  if (!variants.empty()) metadata.set("tokenizer.chat_templates", variants);
}

void add_sampling_defaults(const JsonValue& generation, Metadata& metadata) {
  if (const JsonValue top_k = generation["top_k"]) {
    metadata.set<int32_t>("general.sampling.top_k", top_k.integer(-1, INT_MAX));
  }
  for (const auto& [key, gguf_key] : {std::pair{"temperature", "temp"}, {"top_p", "top_p"}, {"min_p", "min_p"}}) {
    if (generation[key]) metadata.set<float>(std::format("general.sampling.{}", gguf_key), generation[key].number());
  }
}

}  // namespace

void add_text_metadata(const std::filesystem::path& folder, const Conversion& conversion, Metadata& metadata) {
  const JsonValue tokenizer = JsonValue::read(folder / "tokenizer.json");
  const JsonValue tokenizer_config = JsonValue::read_if_present(folder / "tokenizer_config.json");
  const JsonValue generation = JsonValue::read_if_present(folder / "generation_config.json");

  metadata.set("tokenizer.ggml.model", "gpt2");
  metadata.set("tokenizer.ggml.pre", read_pre_tokenizer(tokenizer));
  const Tokens tokens = read_tokens(tokenizer, tokenizer_config, conversion.vocabulary_size());
  std::vector<int32_t> types(tokens.types.size());
  std::ranges::transform(tokens.types, types.begin(), [](TokenType type) { return static_cast<int32_t>(type); });
  metadata.set("tokenizer.ggml.tokens", tokens.texts);
  metadata.set("tokenizer.ggml.token_type", types);
  metadata.set("tokenizer.ggml.merges", read_merges(tokenizer["model"]["merges"]));

  add_special_tokens(tokens, tokenizer, tokenizer_config, conversion, metadata);
  const JsonValue end_tokens = generation["eos_token_id"].or_else(conversion.setting("eos_token_id"));
  add_end_tokens(read_ids(end_tokens, conversion.vocabulary_size()), metadata);
  add_chat_templates(read_chat_templates(folder, tokenizer_config), metadata);
  add_sampling_defaults(generation, metadata);
}

}  // namespace brasa
