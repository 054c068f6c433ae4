#include <spdlog/spdlog.h>

#include <boost/algorithm/string/trim.hpp>
#include <sstream>

#include "api/server.h"
#include "base/files.h"
#include "cli/chat_options.h"
#include "cli/command.h"
#include "cli/inherited_flags.h"
#include "cli/loaded_model.h"
#include "cli/log.h"
#include "cli/model_source.h"
#include "cli/sampling_options.h"

namespace brasa {
namespace {

constexpr int kDefaultSlots = 16;
constexpr int kMostSlots = 256;

std::vector<std::string> read_keys(std::string_view path) {
  std::vector<std::string> keys;
  std::istringstream lines(read_text_file(path));
  for (std::string line; std::getline(lines, line);) {
    boost::trim(line);
    if (!line.empty() && !line.starts_with('#')) keys.push_back(line);
  }
  return keys;
}

class ServeCommand final : public Command {
 public:
  std::string_view usage() const override {
    return "Usage: brasa -m PATH [flags]       serve a model, with llama-server's flags and API\n"
           "       brasa quantize ...          convert a checkpoint or a GGUF file\n"
           "       brasa bench ...             measure prefill and decode\n"
           "       brasa cache [clear]         show or delete the disk cache\n";
  }

  std::vector<FlagGroup> flags() override {
    return {source_.flags(), server_flags(),    cache_.flags(),   compute_.flags(),
            chat_.flags(),   sampling_.flags(), inherited_flags()};
  }

  void run(std::span<const std::string> /*operands*/) override {
    if (aliases_.empty()) aliases_ = {source_.name()};
    std::ranges::sort(aliases_);
    ApiServer server(http_);
    LoadedModel loaded(source_.fetch_gguf(compute_.threads()), compute_, slots_);
    const Model& model = loaded.model();
    const ChatTemplate chat = chat_.make_template(loaded.tokenizer(), model.chat_template());
    const SamplingSettings sampling = sampling_.settings(model.metadata(), loaded.tokenizer().size());
    log_flag_notes();
    const ServedModel served = {.engine = loaded.start(cache_),
                                .tokenizer = loaded.tokenizer(),
                                .chat = chat,
                                .aliases = aliases_,
                                .sampling = sampling,
                                .max_tokens = max_tokens_,
                                .reuse_cache = cache_.reuse,
                                .facts = {.training_context = model.context_length(),
                                          .embedding_size = model.program().activations.front().width,
                                          .parameters = model.parameter_count(),
                                          .weight_bytes = static_cast<int64_t>(loaded.weight_bytes()),
                                          .file_type = loaded.file_type()}};
    server.serve(served, [&] { spdlog::info("listening on {0}; OpenAI clients use {0}/v1", server.url()); });
    spdlog::info("stopping");
  }

 private:
  FlagGroup server_flags() {
    // A server that was meant to have a key must not start without one.
    const auto add_keys = [this](auto read) {
      return [this, read](std::string_view value) {
        const std::vector<std::string> keys = read(value);
        if (keys.empty()) throw Error("there is no key in it");
        http_.api_keys.insert(http_.api_keys.end(), keys.begin(), keys.end());
      };
    };
    const auto set_seconds = [](std::chrono::milliseconds& time, int lowest) {
      return [&time, lowest](std::string_view value) { time = std::chrono::seconds(parse_integer(value, lowest)); };
    };
    return {"Server",
            {{"--host", "HOST", "LLAMA_ARG_HOST", "default: 127.0.0.1",
              [this](std::string_view value) { http_.host = value; }},
             {"--port", "N", "LLAMA_ARG_PORT", "default: 8080",
              [this](std::string_view value) { http_.port = static_cast<int>(parse_integer(value, 0, UINT16_MAX)); }},
             {"-a,--alias", "LIST", "LLAMA_ARG_ALIAS", "the model's names in the API",
              [this](std::string_view value) { aliases_ = parse_list(value); }},
             {"--api-key", "LIST", "LLAMA_API_KEY", "keys that requests need", add_keys(parse_list)},
             {"--api-key-file", "PATH", "LLAMA_ARG_API_KEY_FILE", "the same, one a line", add_keys(read_keys)},
             {"-np,--parallel", "N", "LLAMA_ARG_N_PARALLEL", "requests that run at once; more wait (default: 16)",
              [this](std::string_view value) {
                slots_ = value == "-1" ? kDefaultSlots : static_cast<int>(parse_integer(value, 1, kMostSlots));
              }},
             {"-n,--n-predict,--predict", "N", "LLAMA_ARG_N_PREDICT", "the default limit on a reply's tokens",
              [this](std::string_view value) {
                const auto limit = static_cast<int>(parse_integer(value, -2));
                max_tokens_ = limit < 0 ? std::nullopt : std::optional(limit);
              }},
             {"-to,--timeout", "SECONDS", "LLAMA_ARG_TIMEOUT", "", set_seconds(http_.timeout, 1)},
             {"--sse-ping-interval", "SECONDS", "LLAMA_ARG_SSE_PING_INTERVAL", "",
              set_seconds(http_.heartbeat_interval, -1)}}};
  }

  ModelSource source_;
  ComputeOptions compute_;
  CacheOptions cache_;
  ChatOptions chat_;
  SamplingOptions sampling_;
  HttpSettings http_;
  std::vector<std::string> aliases_;
  int slots_ = kDefaultSlots;
  std::optional<int> max_tokens_;
};

}  // namespace

std::unique_ptr<Command> make_serve_command() { return std::make_unique<ServeCommand>(); }

}  // namespace brasa
