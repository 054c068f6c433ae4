#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "base/error.h"

namespace brasa {

// The families of routes, which differ in the shape of their errors and their streams.
enum class Api {
  kCompletions,  // OpenAI's chat and text completions, and llama-server's own routes
  kResponses,
  kMessages,
};

Api api_of_path(std::string_view path);

// The body of an error reply.
nlohmann::ordered_json error_json(Api api, int status, std::string_view message);

// The request is at fault: status 400. The message may quote the client, so it is never logged.
class RequestError : public Error {
 public:
  // `field` is a path such as messages[2].content, or empty for the body as a whole.
  RequestError(std::string field, std::string_view message);

  virtual nlohmann::ordered_json json(Api api) const;

 private:
  std::string field_;
};

// The prompt leaves no room in the context.
class OverflowError final : public RequestError {
 public:
  OverflowError(std::string field, size_t prompt_tokens, int context);

  nlohmann::ordered_json json(Api api) const override;

 private:
  size_t prompt_tokens_;
  int context_;
};

}  // namespace brasa
