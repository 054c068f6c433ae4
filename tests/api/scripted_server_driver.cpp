// The real server, engine and template over a scripted runner. It takes NAME=VALUE settings, prints its address, and
// stays at "Loading model" until a line comes on its input.
//
// A prompt carries its own script: "[[104 105]]" makes the reply those two tokens and then the end token. The reply
// starts after the script or after an assistant's header, whichever is last. Or else the test lists the replies in
// `folder`, as Playlist describes.
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <map>
#include <sstream>
#include <string>

#include "api/playlist.h"
#include "api/server.h"
#include "chat/byte_vocabulary.h"
#include "chat/token_roles.h"
#include "support/scripted_runner.h"
#include "tokenizer/tokenizer_json.h"

namespace brasa {
namespace {

using Settings = std::map<std::string, std::string>;

std::optional<Token> follow_script(std::span<const Token> history) {
  std::string text;  // one byte a token
  for (const Token token : history) text += token < 256 ? static_cast<char>(token) : '#';
  const size_t begin = text.rfind("[[");
  const size_t end = text.find("]]", begin);
  if (end == std::string::npos) return std::nullopt;

  constexpr std::string_view kHeader = "#assistant\n";
  const size_t header = text.find(kHeader, end);
  const size_t said = text.size() - (header == std::string::npos ? end + 2 : header + kHeader.size());
  std::istringstream script(text.substr(begin + 2, end - begin - 2));
  Token token = 0;
  for (size_t i = 0; i <= said; ++i) {
    if (!(script >> token)) return std::nullopt;
  }
  return token;
}

Json json_setting(const Settings& settings, const std::string& name, const Json& fallback) {
  return settings.contains(name) ? Json::parse(settings.at(name)) : fallback;
}

// One token a byte, or those of the tokenizer.json at `vocabulary`. The lists `control` and `user_defined` add to them.
Vocabulary make_vocabulary(const Settings& settings) {
  const std::string pieces[] = {"\xF0\x9F", "\x98\x80", "Hello", " world"};
  Vocabulary vocabulary = settings.contains("vocabulary")
                              ? read_tokenizer_json(nlohmann::json::parse(std::ifstream(settings.at("vocabulary"))))
                              : byte_vocabulary(pieces, settings.contains("bos"));
  const auto put = [&](const std::string& spelling, TokenType type) {
    const auto token = static_cast<Token>(std::ranges::find(vocabulary.tokens, spelling) - vocabulary.tokens.begin());
    if (token == vocabulary.tokens.size()) vocabulary.tokens.push_back(spelling);
    vocabulary.types.resize(vocabulary.tokens.size());
    vocabulary.types[token] = type;
    return token;
  };
  for (const std::string spelling : json_setting(settings, "control", {})) put(spelling, TokenType::kControl);
  for (const std::string spelling : json_setting(settings, "user_defined", {})) put(spelling, TokenType::kUserDefined);
  vocabulary.eos = put(settings.contains("eos") ? settings.at("eos") : "<|im_end|>", TokenType::kControl);
  return vocabulary;
}

void run(Settings settings) {
  const auto number = [&](const char* name, int fallback) {
    return settings.contains(name) ? std::stoi(settings[name]) : fallback;
  };
  HttpSettings http{.port = number("port", 0)};
  if (settings.contains("host")) http.host = settings["host"];
  if (settings.contains("key")) http.api_keys = {"another key", settings["key"]};
  http.timeout = std::chrono::milliseconds(number("timeout_ms", http.timeout.count()));
  http.heartbeat_interval = std::chrono::milliseconds(number("heartbeat_ms", http.heartbeat_interval.count()));
  http.max_backlog_bytes = number("backlog", http.max_backlog_bytes);
  ApiServer server(http);
  std::cout << server.url() << '\n' << std::flush;
  std::cin.get();

  const Tokenizer tokenizer(make_vocabulary(settings));
  const Token end = tokenizer.eos().value_or(kEndTurn);
  Playlist playlist(tokenizer, end, settings["folder"]);
  const auto script = [&](std::span<const Token> history) {
    const std::optional<Token> listed = playlist.next(history);
    return listed ? *listed : follow_script(history).value_or(end);
  };
  const int context = number("context", 4096);
  ScriptedRunner runner({.batch_tokens = 64, .batch_outputs = 16, .pages = 4 * context / kPageTokens}, tokenizer.size(),
                        script, std::chrono::milliseconds(number("pass_ms", 0)));
  Engine engine(runner,
                {.context = context, .end_tokens = tokenizer.end_tokens(), .token_roles = token_roles(tokenizer)});

  ChatSettings chat_settings{.chat_template = settings["template"],
                             .template_kwargs = json_setting(settings, "kwargs", Json::object())};
  if (settings.contains("reasoning_budget")) chat_settings.reasoning.budget = number("reasoning_budget", 0);
  const Chat chat(tokenizer, std::move(chat_settings));
  ServedModel model{.engine = engine,
                    .tokenizer = tokenizer,
                    .chat = chat,
                    .aliases = {"scripted", "other"},
                    .sampling = {.temperature = 0},
                    .facts = {.training_context = 8192}};
  if (settings.contains("max_tokens")) model.max_tokens = number("max_tokens", 0);
  server.serve(model, [] { std::cout << "ready\n" << std::flush; });
}

}  // namespace
}  // namespace brasa

int main(int count, char** arguments) try {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("driver"));
  brasa::Settings settings;
  for (const std::string_view argument : std::span(arguments, count).subspan(1)) {
    const size_t equals = argument.find('=');
    settings.emplace(argument.substr(0, equals), argument.substr(equals + 1));
  }
  brasa::run(settings);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
