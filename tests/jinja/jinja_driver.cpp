// Reads one job a line, {"template", "trusted", "untrusted"}, and writes one result a line: {"text", "untrusted"},
// {"raised"} or {"error"}.

#include <iostream>
#include <string>

#include "base/json.h"
#include "jinja/template.h"

namespace {

using brasa::Json;

Json render(Json& job) {
  Json result;
  try {
    const brasa::jinja::Template chat_template(job["template"].get_ref<const std::string&>());
    const brasa::MarkedText output =
        chat_template.render({.trusted = job.at("trusted"), .untrusted = job.at("untrusted")});
    result["text"] = output.text;
    result["untrusted"] = Json::array();
    for (const auto& [begin, end] : output.untrusted) result["untrusted"].push_back({begin, end});
  } catch (const brasa::jinja::RaisedError& error) {
    result["raised"] = error.what();
  } catch (const brasa::Error& error) {
    result["error"] = error.what();
  }
  return result;
}

}  // namespace

int main() try {
  std::ios::sync_with_stdio(false);
  for (std::string line; std::getline(std::cin, line);) {
    Json job = Json::parse(line);
    std::cout << render(job) << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
