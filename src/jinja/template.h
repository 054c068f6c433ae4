#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string_view>

#include "base/error.h"
#include "base/marked_text.h"
#include "jinja/limits.h"

namespace brasa::jinja {

// The template called raise_exception: it refuses this conversation. what() is the template's own message.
class RaisedError : public Error {
 public:
  explicit RaisedError(std::string_view message) : Error("{}", message) {}
};

// The names that a template can read: the members of two JSON objects. A name that is in both has its trusted value.
struct Variables {
  // The server's own, such as bos_token and eos_token.
  const nlohmann::ordered_json& trusted;
  // A client's, such as messages and tools. Their strings and keys stay marked wherever the template moves them.
  const nlohmann::ordered_json& untrusted;
  // A client's string counts as trusted when its key is "role" and it equals one of these, because some templates
  // spell a control token as '<|' + message.role + '|>'.
  std::span<const std::string_view> trusted_roles = {};
};

struct Module;

// A chat template, with the meaning that it has in transformers: Jinja2's immutable sandbox with trim_blocks,
// lstrip_blocks and loop controls, plus tojson, raise_exception, strftime_now and the generation tag.
// Copies share the parsed form.
class Template {
 public:
  // Throws an Error that names the line.
  explicit Template(std::string_view source);

  // Thread-safe. Throws a RaisedError, or an Error that names the line.
  MarkedText render(const Variables& variables, const Limits& limits = {}) const;

 private:
  std::shared_ptr<const Module> module_;
};

}  // namespace brasa::jinja
