// Reads lines of {"template", "tools", "prompt", "reply"}, and for each writes the syntax that the template has and the
// parts that the reply's reasoning, text and calls add up to.

#include <iostream>
#include <string>

#include "chat/reply/reply_format.h"
#include "chat/reply/reply_parser.h"

namespace brasa {
namespace {

Json parse(const Json& job) {
  const std::string source = job.at("template");
  const ReplyFormat format{
      .syntax = detect_tool_syntax(source),
      .tools = job.at("tools"),
      .has_reasoning = detect_reasoning(source),
      .starts_in_reasoning = ends_in_reasoning(job.at("prompt").get<std::string>()),
  };
  Json parts = Json::array();
  for (const ReplyPart& part : ReplyParser(format).push(job.at("reply").get<std::string>(), Ending::kEndOfTurn)) {
    if (part.kind != ReplyPart::Kind::kThinkMarkup && !part.text.empty()) parts.push_back(part.text);
  }
  return {{"syntax", format.syntax ? format.syntax->name : ""}, {"parts", parts}};
}

}  // namespace
}  // namespace brasa

int main() try {
  for (std::string line; std::getline(std::cin, line);) std::cout << brasa::parse(brasa::Json::parse(line)) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
