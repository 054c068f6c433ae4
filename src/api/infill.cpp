// /infill: the text between a prefix and a suffix, in the repository-level format of Qwen2.5-Coder's report.
#include <algorithm>
#include <initializer_list>
#include <utility>

#include "api/routes.h"
#include "api/token_fields.h"

namespace brasa {
namespace {

using Tokens = std::vector<Token>;

std::optional<Token> find_any(const Tokenizer& tokenizer, std::initializer_list<std::string_view> spellings) {
  for (const std::string_view spelling : spellings) {
    if (const std::optional<Token> token = tokenizer.find(spelling)) return token;
  }
  return std::nullopt;
}

Token fim_token(const Tokenizer& tokenizer, std::string_view role) {
  const std::optional<Token> token = find_any(
      tokenizer, {std::format("<|fim_{}|>", role), std::format("<fim_{}>", role), std::format("<fim-{}>", role)});
  if (!token) throw UnsupportedError(std::format("Infill is not supported by this model: it has no {} token", role));
  return *token;
}

void append(Tokens& tokens, std::span<const Token> more) { tokens.insert(tokens.end(), more.begin(), more.end()); }

std::span<const Token> first(const Tokens& tokens, int most) {
  return std::span(tokens).first(std::clamp<int64_t>(most, 0, std::ssize(tokens)));
}

std::span<const Token> last(const Tokens& tokens, int most) {
  return std::span(tokens).last(std::clamp<int64_t>(most, 0, std::ssize(tokens)));
}

// Up to the token that asks for the middle. Three quarters of `budget` go to what lies before the cursor.
Tokens current_file(const Field& body, const ServedModel& model, int budget) {
  const Tokenizer& tokenizer = model.tokenizer;
  Tokens before = {fim_token(tokenizer, "prefix")};
  Tokens after = {fim_token(tokenizer, "suffix")};
  const Token middle = fim_token(tokenizer, "middle");

  const Tokens line = tokenizer.encode(body["prompt"].optional_string().value_or(""), /*parse_special=*/false);
  append(before, last(read_tokens(body["input_prefix"], tokenizer, /*parse_special=*/false), 3 * (budget / 4)));
  append(before, line);
  append(after, first(read_tokens(body["input_suffix"], tokenizer, /*parse_special=*/false),
                      budget / 4 - 2 - static_cast<int>(line.size())));
  if (model.native.infill_suffix_first) std::swap(before, after);
  append(before, after);
  before.push_back(middle);
  return before;
}

// The other files, and the current one's heading. The names that a client does not give are llama-server's.
Tokens other_files(const Field& extras, const Tokenizer& tokenizer) {
  Tokens tokens;
  const auto add_text = [&](std::string_view text) { append(tokens, tokenizer.encode(text, /*parse_special=*/false)); };
  const auto add_heading = [&](Token marker, const std::string& name) {
    tokens.push_back(marker);
    add_text(name + "\n");
  };
  const std::optional<Token> repository = find_any(tokenizer, {"<|repo_name|>", "<|fim_repo|>", "<reponame>"});
  const std::optional<Token> separator = tokenizer.find("<|file_sep|>");
  if (repository) add_heading(*repository, "myproject");
  for (const Field& extra : extras.items()) {
    const std::string name = extra["filename"].optional_string().value_or("tmp");
    if (separator) {
      add_heading(*separator, name);
    } else {
      add_text("\n\n--- snippet ---\n\n");
    }
    add_text(extra["text"].string());
  }
  if (separator) add_heading(*separator, "filename");
  return tokens;
}

}  // namespace

std::unique_ptr<Dialect> read_infill(const Field& body, const ServedModel& model, const std::string& scope) {
  const int context = model.engine.context();
  const int budget = std::min(model.native.infill_tokens, context / 2);
  const Tokens current = current_file(body, model, budget);
  GenerationRequest request = read_generation_request(body, model, scope);
  const int reply = std::min(request.generation.max_tokens.value_or(context), context / 8);

  Tokens prompt;
  ensure_bos(prompt, model.tokenizer);
  // The cut does not move with the cursor, which would cost the cached prefix.
  const int room = context - reply - static_cast<int>(prompt.size() + std::max<size_t>(budget + 1, current.size()));
  append(prompt, last(other_files(body["input_extra"], model.tokenizer), room));
  append(prompt, current);
  add_prompt(request, std::move(prompt), body["prompt"], model);
  return make_native_dialect(body, std::move(request), model);
}

}  // namespace brasa
