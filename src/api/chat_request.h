#pragma once

#include <string>
#include <string_view>

#include "api/field.h"
#include "api/format_fields.h"
#include "api/generation_request.h"
#include "api/served_model.h"
#include "chat/conversation.h"

namespace brasa {

// A conversation, and the fields to blame if the model cannot take it.
class ChatRequest {
 public:
  // Adds what all three APIs take from llama-server: template variables, reasoning limits, `grammar` and
  // `json_schema`. `format` is the API's own field for the last two, and `scope` is HttpRequest::client.
  ChatRequest(Conversation conversation, const Field& body, Field messages, const Field& format,
              const std::string& scope);

  GenerationRequest prepare(const ServedModel& model, const FieldNames& names = {}) &&;
  size_t count_tokens(const Chat& chat) &&;
  std::string render(const Chat& chat) &&;

 private:
  Conversation conversation_;
  Field body_;
  Field messages_;
  FormatRequest format_;
};

}  // namespace brasa
