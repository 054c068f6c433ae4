#include "api/errors.h"

#include <utility>

#include "base/json.h"

namespace brasa {
namespace {

std::string_view error_type(int status) {
  switch (status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 503:
      return "unavailable_error";
    default:
      return status < 500 ? "invalid_request_error" : "server_error";
  }
}

}  // namespace

Json error_json(int status, std::string_view message) {
  return {{"error", {{"code", status}, {"message", message}, {"type", error_type(status)}, {"param", nullptr}}}};
}

RequestError::RequestError(std::string field, std::string_view message)
    : Error("{}", message), field_(std::move(field)) {}

Json RequestError::json() const {
  Json body = error_json(400, what());
  if (!field_.empty()) body["error"]["param"] = field_;
  return body;
}

// Agents compact their history when they recognise this error. Some match llama-server's words and some OpenAI's.
OverflowError::OverflowError(std::string field, size_t prompt_tokens, int context)
    : RequestError(std::move(field),
                   std::format("request ({0} tokens) exceeds the available context size ({1} tokens), try increasing "
                               "it. This model's maximum context length is {1} tokens. However, your messages "
                               "resulted in {0} tokens.",
                               prompt_tokens, context)),
      prompt_tokens_(prompt_tokens),
      context_(context) {}

Json OverflowError::json() const {
  Json body = RequestError::json();
  body["error"].update({{"code", "context_length_exceeded"},
                        {"type", "exceed_context_size_error"},
                        {"n_prompt_tokens", prompt_tokens_},
                        {"n_ctx", context_}});
  return body;
}

}  // namespace brasa
