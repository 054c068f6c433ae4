#pragma once

#include <string>

#include "api/chat_request.h"
#include "api/field.h"
#include "api/responses_tools.h"

namespace brasa {

// The conversation of a request to OpenAI's Responses API. Its tools are added to `tools`.
ChatRequest read_responses_request(const Field& body, ResponsesTools& tools, const std::string& scope);

}  // namespace brasa
