#include "jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "jinja/unicode.h"

namespace brasa::jinja {
namespace {

using enum Lexeme::Kind;

constexpr size_t kNotFound = std::string_view::npos;

bool is_digit(int32_t code) { return code >= '0' && code <= '9'; }

bool is_name_part(int32_t code) {
  return code == '_' || is_digit(code) || is_cased(code) || (code > 0x7F && is_printable(code));
}

size_t spaces(std::string_view text, Side side = Side::kLeft) { return run_size(text, side, is_space); }

// Jinja reads every line ending as \n and drops the last one. A byte order mark is an editor's, so it goes too.
std::string normalize(std::string_view source) {
  if (source.starts_with("\xEF\xBB\xBF")) source.remove_prefix(3);
  std::string text;
  for (size_t i = 0; i < source.size(); ++i) {
    if (!source.substr(i).starts_with("\r\n")) text += source[i] == '\r' ? '\n' : source[i];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source), rest_(source) {}

  std::vector<Lexeme> run() {
    while (!rest_.empty()) {
      size_t tag = rest_.find('{');
      while (tag != kNotFound && !is_tag_start(tag)) tag = rest_.find('{', tag + 1);
      read_text(std::min(tag, rest_.size()));
      if (!rest_.empty()) read_tag();
    }
    emit(kEnd, "");
    return std::move(lexemes_);
  }

 private:
  char peek(size_t at) const { return at < rest_.size() ? rest_[at] : '\0'; }
  bool is_tag_start(size_t at) const { return peek(at + 1) == '{' || peek(at + 1) == '%' || peek(at + 1) == '#'; }
  size_t opening_size(size_t at) const { return peek(at + 2) == '-' || peek(at + 2) == '+' ? 3 : 2; }
  void emit(Lexeme::Kind kind, std::string_view text) { lexemes_.push_back({kind, std::string(text), line_}); }

  std::string_view take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    line_ += std::ranges::count(taken, '\n');
    rest_.remove_prefix(taken.size());
    return taken;
  }

  // The text before a tag loses all its trailing whitespace if the tag opens with a minus. Otherwise a statement or
  // comment without a plus loses its indentation (lstrip_blocks).
  void read_text(size_t size) {
    std::string_view text = rest_.substr(0, size);
    if (peek(size + 2) == '-') {
      text.remove_suffix(spaces(text, Side::kRight));
    } else if (size < rest_.size() && peek(size + 1) != '{' && peek(size + 2) != '+') {
      const size_t line_start = text.rfind('\n') + 1;
      const size_t offset = source_.size() - rest_.size() + line_start;
      const bool starts_line = offset == 0 || source_[offset - 1] == '\n';
      if (starts_line && line_start + spaces(text.substr(line_start)) == size) text = text.substr(0, line_start);
    }
    if (!text.empty()) emit(kText, text);
    take(size);
  }

  // The size of the tag's end at `at`, with the whitespace that it removes (trim_blocks); zero if there is none.
  size_t closing_size(size_t at, std::string_view closing) const {
    const std::string_view tail = rest_.substr(at);
    const bool is_output = closing == "}}";
    if (tail.starts_with(closing)) return !is_output && peek(at + 2) == '\n' ? 3 : 2;
    if (tail.empty() || !tail.substr(1).starts_with(closing)) return 0;
    if (tail[0] == '-') return 3 + spaces(tail.substr(3));
    return tail[0] == '+' && !is_output ? 3 : 0;
  }

  // Where the tag at `at` starts to close, if it is a statement of just this word.
  size_t match_bare_tag(size_t at, std::string_view word) const {
    if (peek(at + 1) != '%') return kNotFound;
    at += opening_size(at);
    at += spaces(rest_.substr(at));
    if (!rest_.substr(at).starts_with(word)) return kNotFound;
    at += word.size();
    at += spaces(rest_.substr(at));
    return closing_size(at, "%}") > 0 ? at : kNotFound;
  }

  void read_tag() {
    if (peek(1) == '#') return skip_comment();
    if (const size_t end = match_bare_tag(0, "raw"); end != kNotFound) return read_raw(end);
    const int first_line = line_;
    const std::string_view closing = peek(1) == '{' ? "}}" : "%}";
    emit(kSymbol, take(opening_size(0)).substr(0, 2));
    int open_braces = 0;  // within a dict, }} does not end the tag
    while (true) {
      take(spaces(rest_));
      if (rest_.empty()) fail_at(first_line, "a tag is not closed");
      if (const size_t size = closing_size(0, closing); size > 0 && open_braces == 0) {
        emit(kSymbol, closing);
        take(size);
        return;
      }
      if (peek(0) == '{') ++open_braces;
      if (peek(0) == '}' && open_braces > 0) --open_braces;
      read_lexeme();
    }
  }

  void skip_comment() {
    for (size_t at = opening_size(0); at < rest_.size(); ++at) {
      if (const size_t size = closing_size(at, "#}")) {
        take(at + size);
        return;
      }
    }
    fail_at(line_, "a comment is not closed");
  }

  void read_raw(size_t opening_end) {
    // This tag alone keeps the newline after it.
    take(opening_end + (peek(opening_end) == '%' ? 2 : closing_size(opening_end, "%}")));
    for (size_t at = rest_.find('{'); at != kNotFound; at = rest_.find('{', at + 1)) {
      if (const size_t end = match_bare_tag(at, "endraw"); end != kNotFound) {
        const size_t tag_size = end - at + closing_size(end, "%}");
        read_text(at);
        take(tag_size);
        return;
      }
    }
    fail_at(line_, "a raw block is not closed");
  }

  void read_lexeme() {
    if (is_digit(peek(0))) return read_number();
    if (peek(0) == '\'' || peek(0) == '"') return read_string();
    if (const size_t size = run_size(rest_, Side::kLeft, is_name_part)) return emit(kName, take(size));
    for (const std::string_view pair : {"//", "**", "==", "!=", "<=", ">="}) {
      if (rest_.starts_with(pair)) return emit(kSymbol, take(2));
    }
    emit(kSymbol, take(decode(rest_).size));
  }

  size_t skip_digits(size_t at) const {
    while (is_digit(peek(at)) || (peek(at) == '_' && is_digit(peek(at + 1)))) ++at;
    return at;
  }

  void read_number() {
    const size_t integer_end = skip_digits(0);
    size_t end = integer_end;
    // After a dot a number is an index, as in `rows.0.1`.
    if (source_[source_.size() - rest_.size() - 1] != '.') {
      if (peek(end) == '.' && is_digit(peek(end + 1))) end = skip_digits(end + 1);
      const size_t exponent = end + (peek(end + 1) == '+' || peek(end + 1) == '-' ? 2 : 1);
      if ((peek(end) == 'e' || peek(end) == 'E') && is_digit(peek(exponent))) end = skip_digits(exponent);
    }
    emit(end == integer_end ? kInteger : kFloat, take(end));
    std::erase(lexemes_.back().text, '_');
  }

  void read_string() {
    const int first_line = line_;
    const char quote = take(1)[0];
    std::string text;
    while (peek(0) != quote) {
      if (rest_.size() < 2) fail_at(first_line, "a string is not closed");
      const char byte = take(1)[0];
      byte == '\\' ? read_escape(text) : text.push_back(byte);
    }
    take(1);
    lexemes_.push_back({kString, std::move(text), first_line});
  }

  // Python's escapes, from after the backslash. An unknown one stands for itself.
  void read_escape(std::string& text) {
    constexpr std::string_view kLetters = "abfnrtv\\'\"";
    constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v\\'\"";
    const char letter = peek(0);
    uint32_t code = 0;
    if (const size_t known = kLetters.find(letter); known != kNotFound) {
      text += kMeanings[known];
      take(1);
    } else if (letter == '\n') {
      take(1);
    } else if (letter >= '0' && letter <= '7') {
      const std::string_view digits = rest_.substr(0, 3);
      take(std::from_chars(digits.begin(), digits.end(), code, 8).ptr - digits.begin());
      encode(code, text);
    } else if (letter == 'x' || letter == 'u' || letter == 'U') {
      const std::string_view digits = take(letter == 'x' ? 3 : letter == 'u' ? 5 : 9).substr(1);
      const bool complete = std::from_chars(digits.begin(), digits.end(), code, 16).ptr == digits.end();
      if (!complete || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF))
        fail_at(line_, "a bad escape in a string");
      encode(code, text);
    } else {
      text += '\\';
    }
  }

  std::string_view source_;
  std::string_view rest_;
  int line_ = 1;
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source) { return Lexer(normalize(source)).run(); }

void fail_at(int line, std::string_view message) { throw Error("template line {}: {}", line, message); }

}  // namespace brasa::jinja
