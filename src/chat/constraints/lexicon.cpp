#include "chat/constraints/lexicon.h"

#include <algorithm>

#include "base/printable.h"
#include "chat/reply/tool_syntax.h"
#include "grammar/schema_grammar.h"

namespace brasa {
namespace {

std::vector<std::string_view> texts_of(const Tokenizer& tokenizer) {
  // Converters disagree on whether these are control tokens.
  constexpr std::array kTags = {kThinkOpen,
                                kThinkClose,
                                kQwenXml.wrapper_open,
                                kQwenXml.wrapper_close,
                                kMiniMaxXml.wrapper_open,
                                kMiniMaxXml.wrapper_close};
  std::vector<std::string_view> texts(tokenizer.pieces().begin(), tokenizer.pieces().end());
  for (Token token = 0; token < texts.size(); ++token) {
    if (tokenizer.type(token) == TokenType::kControl && std::ranges::count(kTags, texts[token]) == 0) texts[token] = {};
  }
  for (const Token token : tokenizer.end_tokens()) texts[token] = {};
  return texts;
}

bool is_delimiting(std::string_view text) {
  return text.find_first_of("\"\\,=<>]{}") != std::string_view::npos || text.ends_with(' ') ||
         std::ranges::any_of(text, is_control);
}

}  // namespace

Lexicon::Lexicon(Tokenizer source)
    : tokenizer(std::move(source)),
      texts(texts_of(tokenizer)),
      plain(tokenizer.size()),
      vocabulary(texts),
      any_string(json_grammar({.strings = {StringSchema()}}), vocabulary),
      any_value(json_grammar(kAnySchema), vocabulary) {
  for (Token token = 0; token < texts.size(); ++token) {
    if (texts[token].empty()) {
      textless.push_back(token);
    } else {
      sorted.push_back({.text = texts[token], .token = token});
      plain.set(token, !is_delimiting(texts[token]));
    }
  }
  std::ranges::sort(sorted, {}, &Entry::text);
  std::ranges::copy_if(sorted, std::back_inserter(delimiting),
                       [&](const Entry& entry) { return !plain.contains(entry.token); });

  TokenMask mask(tokenizer.size());
  for (const Grammar& grammar : {any_string, any_value}) {
    Matcher matcher(grammar);
    for (const char byte : std::string_view("\"a")) {
      matcher.push(byte);
      matcher.fill_mask(mask.words());
    }
  }
}

}  // namespace brasa
