#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "api/field.h"
#include "api/line_limits.h"
#include "api/served_model.h"
#include "chat/event_stream.h"
#include "engine/generation.h"

namespace brasa {

// What the generating routes have in common.
struct GenerationRequest {
  static constexpr int kMaxChoices = 256;

  // Choice i continues prompts[i / copies].
  int choices() const { return static_cast<int>(prompts.size()) * copies; }

  std::vector<std::vector<Token>> prompts;
  int copies = 1;
  Generation generation;  // all but the prompt
  std::vector<std::string> stop_strings;
  LineLimits line_limits;
  std::shared_ptr<const ReplyFormat> reply_format = std::make_shared<ReplyFormat>();
  EventStream::TurnObserver observer;

  bool stream = false;
  bool return_progress = false;
  bool timings_per_token = false;
};

// Where the APIs differ in these fields.
struct FieldNames {
  std::string_view limit = "max_tokens";
  std::string_view stop = "stop";
  bool has_choices = true;
};

// Everything but the prompts and the output's format. `scope` is HttpRequest::client.
GenerationRequest read_generation_fields(const Field& body, const ServedModel& model, const std::string& scope,
                                         const FieldNames& names);

// Everything but the prompts, for the routes that take no messages.
GenerationRequest read_generation_request(const Field& body, const ServedModel& model, const std::string& scope);

// Adds a prompt, or refuses one that is empty or too long as the fault of `source`.
void add_prompt(GenerationRequest& request, std::vector<Token> prompt, const Field& source, const ServedModel& model);

// Adds the `prompt` of the routes that take no messages: a string, ids, a mix of both, or a list of any of those.
void read_prompts(GenerationRequest& request, const Field& prompt, const ServedModel& model);

// Refuses a field that Brasa cannot honour, unless it is missing, empty or equal to `neutral`. To ignore it would give
// a wrong result in silence.
void refuse_unsupported(const Field& field, const Json& neutral = nullptr);

}  // namespace brasa
