#pragma once

#include <string>

#include "api/chat_request.h"
#include "api/field.h"

namespace brasa {

// The conversation of a request to Anthropic's Messages API.
ChatRequest read_messages_request(const Field& body, const std::string& scope);

}  // namespace brasa
