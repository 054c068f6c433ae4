// The real server, engine and template over a scripted runner. It takes NAME=VALUE settings, prints its address, and
// stays at "Loading model" until a line comes on its input.
//
// A prompt carries its own script: "[[104 105]]" makes the reply those two tokens and then the end token. The reply
// starts after the script or after an assistant's header, whichever is last.
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <iostream>
#include <map>
#include <sstream>
#include <string>

#include "api/server.h"
#include "chat/byte_vocabulary.h"
#include "support/scripted_runner.h"

namespace brasa {
namespace {

Token follow_script(std::span<const Token> history) {
  std::string text;  // one byte a token
  for (const Token token : history) text += token < 256 ? static_cast<char>(token) : '#';
  const size_t begin = text.rfind("[[");
  const size_t end = text.find("]]", begin);
  if (end == std::string::npos) return kEndTurn;

  constexpr std::string_view kHeader = "#assistant\n";
  const size_t header = text.find(kHeader, end);
  const size_t said = text.size() - (header == std::string::npos ? end + 2 : header + kHeader.size());
  std::istringstream script(text.substr(begin + 2, end - begin - 2));
  Token token = kEndTurn;
  for (size_t i = 0; i <= said; ++i) {
    if (!(script >> token)) return kEndTurn;
  }
  return token;
}

void run(std::map<std::string, std::string> settings) {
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

  const std::string pieces[] = {"\xF0\x9F", "\x98\x80", "Hello", " world"};
  const Tokenizer tokenizer(byte_vocabulary(pieces, settings.contains("bos")));
  const int context = number("context", 4096);
  ScriptedRunner runner({.batch_tokens = 64, .batch_outputs = 16, .pages = 4 * context / kPageTokens}, tokenizer.size(),
                        follow_script, std::chrono::milliseconds(number("pass_ms", 0)));
  Engine engine(runner, {.context = context, .end_tokens = tokenizer.end_tokens()});

  const ChatTemplate chat(tokenizer, settings["template"],
                          Json::parse(settings.contains("kwargs") ? settings["kwargs"] : "{}"));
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
  std::map<std::string, std::string> settings;
  for (const std::string_view argument : std::span(arguments, count).subspan(1)) {
    const size_t equals = argument.find('=');
    settings.emplace(argument.substr(0, equals), argument.substr(equals + 1));
  }
  brasa::run(settings);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
