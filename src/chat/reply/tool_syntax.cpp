#include "chat/reply/tool_syntax.h"

#include <format>

namespace brasa {
namespace {

bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

// A template's string may hold the quotes plain or escaped.
bool writes_key(std::string_view source, std::string_view key) {
  return contains(source, std::format(R"("{}":)", key)) || contains(source, std::format(R"(\"{}\":)", key));
}

}  // namespace

const ToolSyntax* detect_tool_syntax(std::string_view template_source) {
  const auto has = [&](std::string_view part) { return contains(template_source, part); };
  if (has(kMiniMaxXml.wrapper_open)) return &kMiniMaxXml;
  if (has(kQwenXml.wrapper_open) && has(kQwenXml.call_open)) return &kQwenXml;
  if (has(kHermesJson.wrapper_open) && writes_key(template_source, kHermesJson.arguments_key)) return &kHermesJson;
  if (has("<|start_header_id|>ipython") && writes_key(template_source, kLlamaJson.arguments_key)) return &kLlamaJson;
  return nullptr;
}

bool detect_reasoning(std::string_view template_source) {
  return contains(template_source, kThinkOpen) || contains(template_source, kThinkClose);
}

bool ends_in_reasoning(std::string_view prompt) {
  return prompt.substr(0, prompt.find_last_not_of(" \n") + 1).ends_with(kThinkOpen);
}

}  // namespace brasa
