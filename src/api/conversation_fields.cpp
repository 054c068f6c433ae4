#include "api/conversation_fields.h"

#include <algorithm>
#include <boost/algorithm/hex.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <set>

#include "api/json_text.h"
#include "chat/text_decoder.h"

namespace brasa {
namespace {

using Mode = ToolChoice::Mode;

constexpr std::string_view kPackedPrefix = "brasa1:";  // clients store these, so the form has a version

const std::string& name_of_tool(const Json& tool) {
  return tool.at("function").at("name").get_ref<const std::string&>();
}

Mode read_mode(const Field& field) {
  const std::string& name = field.string();
  if (name == "auto") return Mode::kAuto;
  if (name == "none") return Mode::kNone;
  if (name != "required") field.fail("must be auto, none or required");
  return Mode::kRequired;
}

}  // namespace

Role read_role(const Field& field) {
  if (field.string() == "developer") return Role::kSystem;
  const auto* const found = std::ranges::find(kRoleNames, field.string());
  if (found == kRoleNames.end()) field.fail("must be system, developer, user, assistant or tool");
  return static_cast<Role>(found - kRoleNames.begin());
}

void add_content_part(Message& message, const Field& part) {
  std::string_view type = part["type"].string();
  for (const std::string_view prefix : {"input_", "output_"}) {
    if (type.starts_with(prefix)) type.remove_prefix(prefix.size());
  }
  if (type.ends_with("_url")) type.remove_suffix(std::string_view("_url").size());

  if (type == "text" || type == "refusal") {
    message.add_text(part[type].string());
  } else if (type == "image" || type == "audio") {
    message.add_attachment(type);
  } else if (type == "file" || type == "video" || type == "document") {
    message.add_attachment("file");
  } else {
    part["type"].fail("is not a known kind of content");
  }
}

void add_content(Message& message, const Field& content, const std::function<void(Message&, const Field&)>& add_part) {
  if (content.json().is_string()) {
    message.add_text(content.string());
    return;
  }
  if (content && !content.json().is_array()) content.fail("must be a string or an array of parts");
  for (const Field& part : content.items()) add_part(message, part);
}

void add_reasoning(Message& message, std::string_view text) {
  if (text.empty()) return;
  if (message.reasoning) {
    message.reasoning->append("\n").append(text);
  } else {
    message.reasoning = text;
  }
}

void add_answer(Message& message, std::string_view text) {
  if (message.tool_calls.empty()) {
    message.add_text(text);
  } else {
    message.content += text;
  }
}

Json parse_arguments(std::string_view text) {
  if (text.empty()) return Json::object();
  try {
    return parse_object(text, "arguments");
  } catch (const RequestError&) {
    // A call that was cut off stays in the client's history, so refusing it would fail every later request too.
    return {{"invalid_json", text}};
  }
}

Json read_arguments(const Field& field) {
  return field.json().is_object() ? field.json() : parse_arguments(field.optional_string().value_or(""));
}

const std::string& read_tool_name(const Field& name) {
  if (name.string().empty()) name.fail("must not be empty");
  return name.string();
}

Json function_tool(std::string_view name, std::string_view description, const Json& parameters) {
  static const Json kNoParameters = {{"type", "object"}, {"properties", Json::object()}};
  const Json& schema = parameters.is_null() ? kNoParameters : parameters;
  return {{"type", "function"}, {"function", {{"name", name}, {"description", description}, {"parameters", schema}}}};
}

void read_openai_tool_choice(Conversation& conversation, const Field& choice,
                             const std::function<std::string(const Field&)>& name_of) {
  if (!choice) return;
  if (choice.json().is_string()) {
    conversation.tool_choice.mode = read_mode(choice);
  } else if (choice["type"].json() == "allowed_tools") {
    // Chat completions nest the list one level deeper than Responses.
    const Field allowed = choice["allowed_tools"] ? choice["allowed_tools"] : choice;
    conversation.tool_choice.mode = read_mode(allowed["mode"]);
    std::set<std::string> names;
    for (const Field& tool : allowed["tools"].items()) names.insert(name_of(tool));
    const auto is_barred = [&](const Json& tool) { return !names.contains(name_of_tool(tool)); };
    std::erase_if(conversation.tools, is_barred);
    std::erase_if(conversation.deferred_tools, is_barred);
  } else {
    conversation.tool_choice = {.mode = Mode::kNamed, .name = name_of(choice)};
  }
  check_tool_choice(conversation, choice);
}

void check_tool_choice(const Conversation& conversation, const Field& choice) {
  const auto& [mode, name] = conversation.tool_choice;
  const auto is_named = [&](const Json& tool) { return name_of_tool(tool) == name; };
  if (mode == Mode::kRequired && conversation.tools.empty() && conversation.deferred_tools.empty()) {
    choice.fail("asks for a call, but there are no tools");
  }
  if (mode == Mode::kNamed && std::ranges::none_of(conversation.tools, is_named) &&
      std::ranges::none_of(conversation.deferred_tools, is_named)) {
    choice.fail("names none of the tools");
  }
}

ReasoningFormat parse_reasoning_format(std::string_view value) {
  if (boost::iequals(value, "auto") || boost::iequals(value, "deepseek")) return ReasoningFormat::kSeparate;
  if (boost::iequals(value, "none")) return ReasoningFormat::kInline;
  if (boost::iequals(value, "deepseek-legacy")) return ReasoningFormat::kBoth;
  throw Error("'{}' is none of auto, deepseek, deepseek-legacy and none", value);
}

std::string pack_reasoning(std::string_view text) {
  std::string packed(kPackedPrefix);
  boost::algorithm::hex(text, std::back_inserter(packed));
  return packed;
}

std::string unpack_reasoning(std::string_view packed) {
  if (!packed.starts_with(kPackedPrefix)) return {};
  try {
    return to_valid_utf8(boost::algorithm::unhex(std::string(packed.substr(kPackedPrefix.size()))));
  } catch (const boost::algorithm::hex_decode_error&) {
    return {};
  }
}

}  // namespace brasa
