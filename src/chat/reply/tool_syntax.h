#pragma once

#include <string_view>

namespace brasa {

inline constexpr std::string_view kThinkOpen = "<think>";
inline constexpr std::string_view kThinkClose = "</think>";

// How a family of models writes tool calls. Templates put a newline after `wrapper_open`, a call's name, each
// parameter and each call, and between two wrappers.
struct ToolSyntax {
  bool is_xml() const { return !call_open.empty(); }

  std::string_view name;
  // Around calls. Without them a call is the whole answer.
  std::string_view wrapper_open;
  std::string_view wrapper_close;
  bool shares_wrapper = false;  // parallel calls stand in one wrapper, not each in its own

  // A JSON call is {"name": NAME, "<arguments_key>": OBJECT}.
  std::string_view arguments_key;

  // An XML call is call_open NAME name_close, its parameters, and call_close. A parameter is parameter_open NAME
  // name_close value_padding VALUE value_padding parameter_close. A string is written as it is, all else as JSON.
  std::string_view call_open;
  std::string_view call_close;
  std::string_view parameter_open;
  std::string_view parameter_close;
  std::string_view name_close;
  std::string_view value_padding;
};

// Qwen2.5, Qwen3, and templates that have no syntax of their own.
inline constexpr ToolSyntax kHermesJson{
    .name = "Hermes JSON",
    .wrapper_open = "<tool_call>",
    .wrapper_close = "</tool_call>",
    .arguments_key = "arguments",
};

inline constexpr ToolSyntax kLlamaJson{
    .name = "Llama 3 JSON",
    .arguments_key = "parameters",
};

// Qwen3-Coder, Qwen3.5, Qwen3.6.
inline constexpr ToolSyntax kQwenXml{
    .name = "Qwen XML",
    .wrapper_open = kHermesJson.wrapper_open,
    .wrapper_close = kHermesJson.wrapper_close,
    .call_open = "<function=",
    .call_close = "</function>",
    .parameter_open = "<parameter=",
    .parameter_close = "</parameter>",
    .name_close = ">",
    .value_padding = "\n",
};

inline constexpr ToolSyntax kMiniMaxXml{
    .name = "MiniMax XML",
    .wrapper_open = "<minimax:tool_call>",
    .wrapper_close = "</minimax:tool_call>",
    .shares_wrapper = true,
    .call_open = "<invoke name=\"",
    .call_close = "</invoke>",
    .parameter_open = "<parameter name=\"",
    .parameter_close = "</parameter>",
    .name_close = "\">",
};

// One of the four above, so that addresses can be compared; null if the template writes calls in none of them.
const ToolSyntax* detect_tool_syntax(std::string_view template_source);

// Whether the template's model writes think blocks.
bool detect_reasoning(std::string_view template_source);

// Whether a rendered prompt leaves a think block open, so that the model writes only its closing tag.
bool ends_in_reasoning(std::string_view prompt);

}  // namespace brasa
