#include "cli/chat_options.h"

#include "api/json_text.h"
#include "base/error.h"
#include "base/files.h"
#include "base/json.h"

namespace brasa {

FlagGroup ChatOptions::flags() {
  const auto set_template = [this](std::string_view value) {
    const bool is_jinja = value.find("{{") != std::string_view::npos || value.find("{%") != std::string_view::npos;
    if (!is_jinja && value != "chatml")
      throw Error("it takes Jinja text or chatml; for a file use --chat-template-file");
    chat_template = is_jinja ? value : "";
  };
  const auto set_kwargs = [this](std::string_view value) { kwargs = parse_object(value, "the value"); };
  const auto set_budget = [this](std::string_view value) {
    const int64_t budget = parse_integer(value, -1);
    if (budget > 0) throw Error("only 0 (no reasoning) and -1 (no limit) are supported");
    if (budget == 0) thinking = false;
  };
  return {
      "Chat",
      {{"--chat-template", "JINJA", "LLAMA_ARG_CHAT_TEMPLATE", "", set_template},
       {"--chat-template-file", "PATH", "LLAMA_ARG_CHAT_TEMPLATE_FILE", "a Jinja template in place of the model's",
        [this](std::string_view value) { chat_template = read_text_file(value); }},
       {"--chat-template-kwargs", "JSON", "LLAMA_ARG_CHAT_TEMPLATE_KWARGS", "variables for the template", set_kwargs},
       {"-rea,--reasoning", "on|off|auto", "LLAMA_ARG_REASONING", "sets the template's enable_thinking",
        [this](std::string_view value) {
          thinking = value == "auto" || value == "-1" ? std::nullopt : std::optional(parse_switch(value));
        }},
       {"--reasoning-budget", "N", "LLAMA_ARG_THINK_BUDGET", "", set_budget},
       {"--reasoning-preserve", "", "LLAMA_ARG_REASONING_PRESERVE", "",
        [this](std::string_view) { preserve_thinking = true; }},
       {"--no-reasoning-preserve", "", "", "", [this](std::string_view) { preserve_thinking = false; }}}};
}

ChatTemplate ChatOptions::make_template(const Tokenizer& tokenizer,
                                        const std::optional<std::string>& own_source) const {
  Json variables = kwargs;
  if (thinking) variables["enable_thinking"] = *thinking;
  if (preserve_thinking) variables["preserve_thinking"] = *preserve_thinking;
  return {tokenizer, chat_template.value_or(own_source.value_or("")), std::move(variables)};
}

}  // namespace brasa
