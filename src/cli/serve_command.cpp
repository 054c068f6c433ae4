#include <spdlog/spdlog.h>

#include <iostream>

#include "api/server.h"
#include "cli/chat_options.h"
#include "cli/command.h"
#include "cli/inherited_flags.h"
#include "cli/load_options.h"
#include "cli/loaded_model.h"
#include "cli/log.h"
#include "cli/model_source.h"
#include "cli/rope_flags.h"
#include "cli/sampling_options.h"
#include "cli/server_options.h"

namespace brasa {
namespace {

void log_address(const std::string& url, const std::string& prefix) {
  if (url.starts_with("unix:")) return spdlog::info("listening on {}", url);
  spdlog::info("listening on {0}{1}; OpenAI clients use {0}{1}/v1", url, prefix);
}

class ServeCommand final : public Command {
 public:
  std::string_view usage() const override {
    return "Usage: brasa -m PATH [flags]       serve a model, with llama-server's flags and API\n"
           "       brasa inspect PATH          describe a model and the memory it needs\n"
           "       brasa quantize ...          convert a checkpoint or a GGUF file\n"
           "       brasa bench ...             measure prefill and decode\n"
           "       brasa perplexity ...        measure a model's quality on a text\n"
           "       brasa check                 test and time the GPU's kernels\n"
           "       brasa cache [clear]         show or delete the disk cache\n";
  }

  std::vector<FlagGroup> flags() override {
    return {source_.flags(),   loading_.flags(),           server_.flags(),      server_.access_flags(),
            cache_.flags(),    compute_.flags(),           compute_.gpu.flags(), chat_.flags(),
            sampling_.flags(), rope_flags(loading_.edits), inherited_flags()};
  }

  void run(std::span<const std::string> /*operands*/) override {
    if (compute_.gpu.lists_devices()) {
      std::cout << describe_devices(vulkan::find_devices());
      return;
    }
    if (server_.aliases.empty()) server_.aliases = {source_.name()};
    ApiServer server(server_.http);
    const std::filesystem::path path = source_.fetch_gguf(compute_.threads());
    server_.native.model_path = path;
    server_.native.infill_tokens = compute_.batch;
    LoadedModel loaded(path, loading_, compute_, cache_, server_.slots);
    const Model& model = loaded.model();
    const auto disk_folder = cache_.usable_folder();
    ChatSettings chat_settings = chat_.settings(model);
    if (disk_folder) chat_settings.turns_file = *disk_folder / kTurnsFile;
    if (!cache_.reuse) chat_settings.remembered_tokens = 0;
    const Chat chat(loaded.tokenizer(), std::move(chat_settings));
    const SamplingSettings sampling = sampling_.settings(model.metadata(), loaded.tokenizer().size());
    log_flag_notes();
    const ServedModel served = {.engine = loaded.start(disk_folder),
                                .tokenizer = loaded.tokenizer(),
                                .chat = chat,
                                .aliases = server_.aliases,
                                .sampling = sampling,
                                .max_tokens = server_.max_tokens,
                                .reuse_cache = cache_.reuse,
                                .facts = {.training_context = model.context_length(),
                                          .embedding_size = model.program().activations.front().width,
                                          .parameters = model.parameter_count(),
                                          .weight_bytes = static_cast<int64_t>(loaded.weight_bytes()),
                                          .file_type = loaded.file_type()},
                                .native = server_.native};
    server.serve(served, [&] { log_address(server.url(), server_.http.prefix); });
    spdlog::info("stopping");
  }

 private:
  ModelSource source_;
  LoadOptions loading_;
  ComputeOptions compute_;
  CacheOptions cache_;
  ChatOptions chat_;
  SamplingOptions sampling_;
  ServerOptions server_;
};

}  // namespace

std::unique_ptr<Command> make_serve_command() { return std::make_unique<ServeCommand>(); }

}  // namespace brasa
