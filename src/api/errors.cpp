#include "api/errors.h"

#include <utility>

#include "base/json.h"

namespace brasa {
namespace {

std::string_view error_type(Api api, int status) {
  const bool is_anthropic = api == Api::kMessages;
  switch (status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 413:
      return is_anthropic ? "request_too_large" : "invalid_request_error";
    case 501:
      return "not_supported_error";
    case 503:
      return is_anthropic ? "overloaded_error" : "unavailable_error";
    default:
      if (status < 500) return "invalid_request_error";
      return is_anthropic ? "api_error" : "server_error";
  }
}

}  // namespace

Api api_of_path(std::string_view path) {
  if (path.starts_with("/v1/messages")) return Api::kMessages;
  return path.starts_with("/v1/responses") || path.starts_with("/responses") ? Api::kResponses : Api::kCompletions;
}

Json error_json(Api api, int status, std::string_view message) {
  const std::string_view type = error_type(api, status);
  if (api == Api::kMessages) return {{"type", "error"}, {"error", {{"type", type}, {"message", message}}}};
  // OpenAI's code is a string or null, but llama-server's clients read the status from it.
  const Json code = api == Api::kCompletions ? Json(status) : Json();
  return {{"error", {{"code", code}, {"message", message}, {"type", type}, {"param", nullptr}}}};
}

RequestError::RequestError(std::string field, std::string_view message)
    : Error("{}", message), field_(std::move(field)) {}

Json RequestError::json(Api api) const {
  Json body = error_json(api, 400, what());
  if (api != Api::kMessages && !field_.empty()) body["error"]["param"] = field_;
  return body;
}

// Agents compact their history when they recognise this error. Some match llama-server's words, some OpenAI's and some
// Anthropic's.
OverflowError::OverflowError(std::string field, size_t prompt_tokens, int context)
    : RequestError(std::move(field),
                   std::format("request ({0} tokens) exceeds the available context size ({1} tokens), try increasing "
                               "it. This model's maximum context length is {1} tokens. However, your messages "
                               "resulted in {0} tokens.",
                               prompt_tokens, context)),
      prompt_tokens_(prompt_tokens),
      context_(context) {}

Json OverflowError::json(Api api) const {
  Json body = RequestError::json(api);
  Json& error = body["error"];
  if (api == Api::kMessages) {
    // The maximum leaves room for one token of reply, so that the inequality is true.
    error["message"] =
        std::format("prompt is too long: {} tokens > {} maximum; {}", prompt_tokens_, context_ - 1, what());
  } else {
    error.update({{"code", "context_length_exceeded"}, {"type", "exceed_context_size_error"}});
  }
  error.update({{"n_prompt_tokens", prompt_tokens_}, {"n_ctx", context_}});
  return body;
}

}  // namespace brasa
