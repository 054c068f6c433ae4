#include "tokenizer/tokenizer.h"

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>

#include "base/error.h"
#include "tokenizer/added_tokens.h"
#include "tokenizer/bpe.h"
#include "tokenizer/pre_tokenizer.h"
#include "tokenizer/unicode.h"
#include "tokenizer/word_pattern.h"

namespace brasa {
namespace {

// Files seldom list every token that ends a generation, and some give these a type that a client's text could spell.
constexpr std::string_view kEndSpellings[] = {
    "<|im_end|>",  "<|endoftext|>", "<|eot_id|>",    "<|eom_id|>", "<|end_of_text|>", "[e~[",
    "<|fim_pad|>", "<fim_pad>",     "<|repo_name|>", "<reponame>", "<|file_sep|>",
};

}  // namespace

struct Tokenizer::Tables {
  explicit Tables(const Vocabulary& vocabulary);

  void read_tokens(const Vocabulary& vocabulary);
  void read_merges(const Vocabulary& vocabulary);
  void read_special_tokens(const Vocabulary& vocabulary);

  Token checked(Token token, std::string_view role = "token") const;
  std::optional<Token> find_normal(std::string_view piece) const;
  std::optional<Token> find(std::string_view piece) const;

  std::vector<Token> encode(std::string_view text, std::span<const MarkedText::Span> untrusted) const;
  void encode_ordinary(std::string_view text, WordEncoder& encoder, std::vector<Token>& tokens) const;

  const PreTokenizer& pre_tokenizer;
  WordPattern words;
  std::string piece_bytes;  // every piece is a view of this
  std::vector<std::string_view> pieces;
  std::vector<TokenType> types;
  boost::unordered_flat_map<std::string_view, Token> normal_tokens;
  AddedTokens added_tokens;
  MergeRules rules;

  std::optional<Token> bos;
  std::optional<Token> eos;
  bool adds_bos = false;
  std::vector<Token> end_tokens;
  std::vector<Token> unused_tokens;
};

Tokenizer::Tables::Tables(const Vocabulary& vocabulary)
    : pre_tokenizer(find_pre_tokenizer(vocabulary.pre_tokenizer)), words(pre_tokenizer.pattern) {
  read_tokens(vocabulary);
  read_merges(vocabulary);
  read_special_tokens(vocabulary);
}

void Tokenizer::Tables::read_tokens(const Vocabulary& vocabulary) {
  const size_t count = vocabulary.tokens.size();
  if (count == 0) throw Error("the vocabulary has no tokens");
  if (vocabulary.types.size() != count) {
    throw Error("the vocabulary has {} tokens but {} token types", count, vocabulary.types.size());
  }
  size_t spelled_size = 0;
  for (const std::string& spelling : vocabulary.tokens) spelled_size += spelling.size();
  piece_bytes.reserve(spelled_size);  // no piece is longer than its spelling, so the views stay valid
  pieces.reserve(count);
  normal_tokens.reserve(count);
  types = vocabulary.types;

  for (Token token = 0; token < count; ++token) {
    const std::string_view spelling = vocabulary.tokens[token];
    TokenType& type = types[token];
    if (type != TokenType::kUnused && std::ranges::find(kEndSpellings, spelling) != std::end(kEndSpellings)) {
      type = TokenType::kControl;
      end_tokens.push_back(token);
    }
    const size_t begin = piece_bytes.size();
    switch (type) {
      case TokenType::kNormal:
        append_spelled_bytes(spelling, piece_bytes);
        normal_tokens.emplace(std::string_view(piece_bytes).substr(begin), token);
        break;
      case TokenType::kUnknown:
      case TokenType::kControl:
      case TokenType::kUserDefined:
        piece_bytes += spelling;
        added_tokens.add(spelling, token, type != TokenType::kUserDefined);
        break;
      case TokenType::kUnused:
        unused_tokens.push_back(token);
        break;
      default:
        throw Error("token {} has type {}, which byte-level BPE does not use", token, static_cast<int>(type));
    }
    pieces.push_back(std::string_view(piece_bytes).substr(begin));
  }
}

void Tokenizer::Tables::read_merges(const Vocabulary& vocabulary) {
  for (int byte = 0; byte < 256; ++byte) rules.byte_tokens[byte] = find_normal(std::string(1, static_cast<char>(byte)));
  rules.merges.reserve(vocabulary.merges.size());
  std::string bytes;
  for (uint32_t rank = 0; rank < vocabulary.merges.size(); ++rank) {
    const std::string_view merge = vocabulary.merges[rank];
    const size_t space = merge.find(' ');
    if (space == std::string_view::npos) throw Error("merge {} is not two tokens with a space between them", rank);
    bytes.clear();
    append_spelled_bytes(merge.substr(0, space), bytes);
    const size_t left_size = bytes.size();
    append_spelled_bytes(merge.substr(space + 1), bytes);

    // Nothing for an added token, whose merges are dropped: ordinary text must never become a control token.
    const auto look_up = [&](std::string_view piece) {
      const std::optional<Token> token = find_normal(piece);
      if (!token && !find(piece)) throw Error("merge {} needs a token that is not in the vocabulary", rank);
      return token;
    };
    const auto left = look_up(std::string_view(bytes).substr(0, left_size));
    const auto right = look_up(std::string_view(bytes).substr(left_size));
    const auto result = look_up(bytes);
    if (left && right && result) {
      rules.merges.emplace(MergeRules::pair(*left, *right), MergeRules::Merge{.rank = rank, .result = *result});
    }
  }
}

void Tokenizer::Tables::read_special_tokens(const Vocabulary& vocabulary) {
  if (vocabulary.bos) bos = checked(*vocabulary.bos, "the BOS token");
  if (vocabulary.eos) eos = end_tokens.emplace_back(checked(*vocabulary.eos, "the EOS token"));
  adds_bos = bos && vocabulary.add_bos.value_or(pre_tokenizer.adds_bos);
  for (const Token token : vocabulary.other_end_tokens) end_tokens.push_back(checked(token, "the end token"));
  std::ranges::sort(end_tokens);
  end_tokens.erase(std::ranges::unique(end_tokens).begin(), end_tokens.end());
}

Token Tokenizer::Tables::checked(Token token, std::string_view role) const {
  if (token < 0 || token >= pieces.size()) {
    throw Error("{} {} is outside the vocabulary of {} tokens", role, token, pieces.size());
  }
  return token;
}

std::optional<Token> Tokenizer::Tables::find_normal(std::string_view piece) const {
  const auto found = normal_tokens.find(piece);
  return found == normal_tokens.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Token> Tokenizer::Tables::find(std::string_view piece) const {
  const auto added = added_tokens.match(piece, piece.size());
  return added && added->length == piece.size() ? added->token : find_normal(piece);
}

std::vector<Token> Tokenizer::Tables::encode(std::string_view text, std::span<const MarkedText::Span> untrusted) const {
  std::vector<Token> tokens;
  WordEncoder encoder(rules, tokens);
  auto span = untrusted.begin();
  size_t done = 0;
  for (size_t position = 0; position < text.size(); ++position) {
    if (!added_tokens.any_starts_with(text[position])) continue;
    while (span != untrusted.end() && span->end <= std::max(span->begin, position)) ++span;  // empty, or behind
    const size_t trusted_end = span == untrusted.end() ? text.size() : std::max(span->begin, position);
    if (const auto added = added_tokens.match(text.substr(position), trusted_end - position)) {
      encode_ordinary(text.substr(done, position - done), encoder, tokens);
      tokens.push_back(added->token);
      done = position + added->length;
      position = done - 1;
    }
  }
  encode_ordinary(text.substr(done), encoder, tokens);
  return tokens;
}

void Tokenizer::Tables::encode_ordinary(std::string_view text, WordEncoder& encoder, std::vector<Token>& tokens) const {
  const auto encode_word = [&](std::string_view word) {
    if (const auto whole = pre_tokenizer.ignores_merges ? find_normal(word) : std::nullopt) {
      tokens.push_back(*whole);
    } else {
      encoder.encode(word);
    }
  };
  while (!text.empty()) {
    const std::string_view valid = text.substr(0, valid_utf8_prefix(text));
    if (valid.empty()) {
      encode_word(text.substr(0, 1));  // a stray byte is a word of its own
    } else if (pre_tokenizer.composes) {
      words.split(to_nfc(valid), encode_word);
    } else {
      words.split(valid, encode_word);
    }
    text.remove_prefix(std::max<size_t>(valid.size(), 1));
  }
}

Tokenizer::Tokenizer(const Vocabulary& vocabulary) : tables_(std::make_shared<const Tables>(vocabulary)) {}

std::vector<Token> Tokenizer::encode(std::string_view text, bool parse_special) const {
  const MarkedText::Span untrusted{.begin = 0, .end = parse_special ? 0 : text.size()};
  return tables_->encode(text, {&untrusted, 1});
}

std::vector<Token> Tokenizer::encode(const MarkedText& text) const {
  return tables_->encode(text.text, text.untrusted);
}

std::string Tokenizer::decode(std::span<const Token> tokens) const {
  std::string text;
  for (const Token token : tokens) text += piece(token);
  return text;
}

std::span<const std::string_view> Tokenizer::pieces() const { return tables_->pieces; }
std::string_view Tokenizer::piece(Token token) const { return tables_->pieces[tables_->checked(token)]; }
TokenType Tokenizer::type(Token token) const { return tables_->types[tables_->checked(token)]; }
std::optional<Token> Tokenizer::find(std::string_view piece) const { return tables_->find(piece); }

std::optional<Token> Tokenizer::bos() const { return tables_->bos; }
std::optional<Token> Tokenizer::eos() const { return tables_->eos; }
bool Tokenizer::adds_bos() const { return tables_->adds_bos; }
const std::vector<Token>& Tokenizer::end_tokens() const { return tables_->end_tokens; }
bool Tokenizer::is_end_token(Token token) const { return std::ranges::binary_search(tables_->end_tokens, token); }
const std::vector<Token>& Tokenizer::unused_tokens() const { return tables_->unused_tokens; }

}  // namespace brasa
