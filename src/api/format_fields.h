#pragma once

#include <string_view>

#include "api/field.h"
#include "api/served_model.h"
#include "chat/conversation.h"

namespace brasa {

// What an answer's text must be, and the field to blame if that cannot be enforced.
struct FormatRequest {
  ResponseFormat format;
  Field source;
};

// Reads llama-server's `grammar` and `json_schema`, and `typed`, which is the API's own field: {"type": "text",
// "json_object" or "json_schema", ...}. At most one of the three may ask for something.
FormatRequest read_format(const Field& body, const Field& typed);

// The constraint that holds a whole output to the format.
ConstraintFactory compile_format(const FormatRequest& request, const ServedModel& model, std::string_view scope);

}  // namespace brasa
