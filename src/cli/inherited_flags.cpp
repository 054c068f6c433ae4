#include "cli/inherited_flags.h"

#include <spdlog/spdlog.h>

#include "base/error.h"

namespace brasa {
namespace {

enum class Effect { kNeedless, kSlower, kRefused };

struct Inherited {
  std::string_view names;
  std::string_view value;
  std::string_view variable;
};

struct Family {
  Effect effect;
  std::string_view reason;
  std::vector<Inherited> flags;
};

std::vector<Family> families() {
  return {
      {Effect::kNeedless,
       "it is always so",
       {{"--jinja"},
        {"-cb,--cont-batching"},
        {"-kvu,--kv-unified"},
        {"--mmap"},
        {"--no-warmup"},
        {"--no-context-shift"},
        {"--no-mmproj"},
        {"--no-webui,--no-ui"},
        {"--log-timestamps"},
        {"--swa-full"},
        {"--metrics"},
        {"--slots"}}},
      {Effect::kNeedless, "/slots shows counts alone, never text", {{"--no-slots"}}},
      {Effect::kNeedless, "the disk cache saves prompts by itself", {{"--slot-save-path", "PATH"}}},
      {Effect::kNeedless, "attention is always tiled", {{"-fa,--flash-attn", "[on|off|auto]"}}},
      {Effect::kNeedless,
       "all requests share one pool and one prefix cache",
       {{"-nocb,--no-cont-batching"},
        {"-no-kvu,--no-kv-unified"},
        {"-sps,--slot-prompt-similarity", "N"},
        {"--cache-reuse", "N"},
        {"-ctxcp,--ctx-checkpoints,--swa-checkpoints", "N"},
        {"-cms,--checkpoint-min-step", "N"},
        {"--cache-idle-slots"},
        {"--no-cache-idle-slots"},
        {"-dt,--defrag-thold", "N"},
        {"--keep", "N"}}},
      {Effect::kNeedless,
       "one set of threads serves, and sleeps when idle",
       {{"-tb,--threads-batch", "N"},
        {"--threads-http", "N"},
        {"--poll", "N"},
        {"--prio", "N"},
        {"--numa", "TYPE"},
        {"--sleep-idle-seconds", "N"},
        {"--warmup"}}},
      {Effect::kNeedless,
       "what is left unset is always sized to fit",
       {{"-fit,--fit", "[on|off]"}, {"-fitt,--fit-target", "MIB"}, {"-fitc,--fit-ctx", "N"}}},
      {Effect::kSlower,
       "weights are always mapped from their file",
       {{"--no-mmap"}, {"--mlock"}, {"-lm,--load-mode", "MODE"}, {"-dio,--direct-io"}}},
      {Effect::kSlower,
       "Brasa runs on the CPU only",
       {{"-ngl,--n-gpu-layers,--gpu-layers", "N", "LLAMA_ARG_N_GPU_LAYERS"},
        {"-dev,--device", "LIST"},
        {"-mg,--main-gpu", "N"},
        {"-sm,--split-mode", "MODE"},
        {"-ts,--tensor-split", "LIST"},
        {"-cmoe,--cpu-moe"},
        {"-ncmoe,--n-cpu-moe", "N"},
        {"-ot,--override-tensor", "LIST"},
        {"-nkvo,--no-kv-offload"}}},
      {Effect::kSlower,
       "Brasa has no speculative decoding",
       {{"--spec-type", "LIST", "LLAMA_ARG_SPEC_TYPE"},
        {"--spec-default"},
        {"-md,--model-draft,--spec-draft-model,--draft-model", "PATH"},
        {"-ngld,--n-gpu-layers-draft", "N"},
        {"-ctkd,--cache-type-k-draft", "TYPE"},
        {"-ctvd,--cache-type-v-draft", "TYPE"},
        {"--spec-draft-n-max,--draft,--draft-max", "N"},
        {"--spec-draft-n-min,--draft-min", "N"},
        {"--spec-draft-p-min,--draft-p-min", "N"},
        {"--spec-ngram-mod-n-match", "N"},
        {"--spec-ngram-mod-n-min", "N"},
        {"--spec-ngram-mod-n-max", "N"}}},
      {Effect::kRefused,
       "position settings come from the model's file",
       {{"--rope-scaling", "TYPE", "LLAMA_ARG_ROPE_SCALING_TYPE"},
        {"--rope-scale", "N", "LLAMA_ARG_ROPE_SCALE"},
        {"--rope-freq-base", "N", "LLAMA_ARG_ROPE_FREQ_BASE"},
        {"--rope-freq-scale", "N", "LLAMA_ARG_ROPE_FREQ_SCALE"},
        {"--yarn-orig-ctx", "N", "LLAMA_ARG_YARN_ORIG_CTX"},
        {"--override-kv", "KEY=VALUE"}}},
      {Effect::kRefused, "a prompt is never trimmed", {{"--context-shift", "", "LLAMA_ARG_CONTEXT_SHIFT"}}},
      {Effect::kRefused, "prompts always come from a Jinja template", {{"--no-jinja"}}},
      {Effect::kRefused,
       "Brasa serves one text model",
       {{"-mm,--mmproj", "PATH", "LLAMA_ARG_MMPROJ"},
        {"--lora", "PATH"},
        {"--embedding,--embeddings"},
        {"--rerank,--reranking"},
        {"--models-dir", "PATH"},
        {"--models-preset", "PATH"}}},
      {Effect::kRefused,
       "put a reverse proxy in front for that",
       {{"--ssl-key-file", "PATH", "LLAMA_ARG_SSL_KEY_FILE"},
        {"--ssl-cert-file", "PATH", "LLAMA_ARG_SSL_CERT_FILE"},
        {"--api-prefix", "PATH", "LLAMA_ARG_API_PREFIX"},
        {"--cors-origins", "LIST"}}},
  };
}

}  // namespace

FlagGroup inherited_flags() {
  FlagGroup group("", {});
  for (const Family& family : families()) {
    for (const auto& [names, value, variable] : family.flags) {
      const auto report = [effect = family.effect, reason = family.reason,
                           name = parse_list(names).back()](std::string_view) {
        if (effect == Effect::kRefused) throw Error("not supported: {}", reason);
        if (effect == Effect::kSlower) return spdlog::warn("{} is ignored: {}", name, reason);
        spdlog::info("{} is not needed: {}", name, reason);
      };
      group.flags.emplace_back(names, value, variable, "", report);
    }
  }
  return group;
}

}  // namespace brasa
