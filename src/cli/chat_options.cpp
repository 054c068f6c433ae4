#include "cli/chat_options.h"

#include <spdlog/spdlog.h>

#include <boost/algorithm/string/predicate.hpp>

#include "api/conversation_fields.h"
#include "api/json_text.h"
#include "base/error.h"
#include "base/files.h"
#include "base/json.h"

namespace brasa {
namespace {

constexpr std::string_view kLlama3 =
    "{% for message in messages %}"
    "{{ '<|start_header_id|>' + message.role + '<|end_header_id|>\\n\\n' + message.content | trim + '<|eot_id|>' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|start_header_id|>assistant<|end_header_id|>\\n\\n' }}{% endif %}";

std::string parse_template(std::string_view value) {
  if (boost::contains(value, "{{") || boost::contains(value, "{%")) return std::string(value);
  if (boost::iequals(value, "chatml")) return "";
  if (boost::iequals(value, "llama3")) return std::string(kLlama3);
  throw Error("it takes Jinja text, chatml or llama3; for a file use --chat-template-file");
}

}  // namespace

FlagGroup ChatOptions::flags() {
  ReasoningOptions& reasoning = settings_.reasoning;
  const auto set = [](auto& setting, bool to) { return [&setting, to](std::string_view) { setting = to; }; };
  return {
      "Chat",
      {{"--chat-template", "JINJA", "LLAMA_ARG_CHAT_TEMPLATE", "",
        [this](std::string_view value) { chat_template_ = parse_template(value); }},
       {"--chat-template-file", "PATH", "LLAMA_ARG_CHAT_TEMPLATE_FILE", "a Jinja template in place of the model's",
        [this](std::string_view value) { chat_template_ = read_text_file(value); }},
       {"--chat-template-kwargs", "JSON", "LLAMA_ARG_CHAT_TEMPLATE_KWARGS", "variables for the template",
        [this](std::string_view value) { settings_.template_kwargs.update(parse_object(value, "the value")); }},
       {"-rea,--reasoning", "on|off|auto", "LLAMA_ARG_REASONING", "default: on, if the model's template can reason",
        [&reasoning](std::string_view value) { reasoning.enabled = parse_switch_or_auto(value); }},
       {"--reasoning-budget", "N", "LLAMA_ARG_THINK_BUDGET",
        "tokens of reasoning a reply; 0 is none (default: no limit)",
        [&reasoning](std::string_view value) { reasoning.budget = static_cast<int>(parse_integer(value, -1)); }},
       {"--reasoning-budget-message", "TEXT", "LLAMA_ARG_THINK_BUDGET_MESSAGE", "",
        [&reasoning](std::string_view value) { reasoning.budget_message = value; }},
       {"--reasoning-format", "FORMAT", "LLAMA_ARG_THINK", "",
        [&reasoning](std::string_view value) { reasoning.format = parse_reasoning_format(value); }},
       {"--reasoning-preserve", "", "LLAMA_ARG_REASONING_PRESERVE", "", set(settings_.preserve_reasoning, true)},
       {"--no-reasoning-preserve", "", "LLAMA_ARG_NO_REASONING_PRESERVE", "", set(settings_.preserve_reasoning, false)},
       {"--jinja", "", "LLAMA_ARG_JINJA", "", [](std::string_view) {}},
       {"--no-jinja", "", "LLAMA_ARG_NO_JINJA", "",
        [](std::string_view) { spdlog::warn("--no-jinja is ignored: prompts always come from a Jinja template"); }},
       {"--prefill-assistant", "", "LLAMA_ARG_PREFILL_ASSISTANT", "", set(settings_.prefill_assistant, true)},
       {"--no-prefill-assistant", "", "LLAMA_ARG_NO_PREFILL_ASSISTANT", "", set(settings_.prefill_assistant, false)}}};
}

ChatSettings ChatOptions::settings(const Model& model) const {
  ChatSettings settings = settings_;
  settings.chat_template = chat_template_.value_or(model.chat_template().value_or(""));
  if (!chat_template_) settings.tool_use_template = model.tool_use_template().value_or("");
  return settings;
}

}  // namespace brasa
