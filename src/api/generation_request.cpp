#include "api/generation_request.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "api/format_fields.h"
#include "api/sampling_fields.h"
#include "api/token_fields.h"
#include "chat/chat.h"
#include "chat/stop_filter.h"

namespace brasa {
namespace {

// Agents ask for more than small contexts hold, so a large limit is lowered and never refused.
std::optional<int> read_max_tokens(const Field& body, std::string_view own_name, const ServedModel& model) {
  for (const std::string_view name : std::array<std::string_view, 3>{"n_predict", "max_completion_tokens", own_name}) {
    const Field field = body[name];
    if (!field) continue;
    const double limit = field.number();
    if (limit < -1 || limit != std::trunc(limit)) field.fail("must be an integer, -1 or more");
    if (limit >= 0) return static_cast<int>(std::min<double>(limit, model.engine.context()));
  }
  return model.max_tokens;
}

std::vector<std::string> read_stop_strings(const Field& field) {
  std::vector<std::string> strings;
  for (const Field& item : field.json().is_string() ? std::vector{field} : field.items(StopFilter::kMaxStrings)) {
    if (item.string().size() > StopFilter::kMaxStringBytes) {
      item.fail(std::format("may have at most {} bytes", StopFilter::kMaxStringBytes));
    }
    strings.push_back(item.string());
  }
  return strings;
}

std::optional<int> read_slot(const Field& field) {
  return field && field.integer(-1) >= 0 ? std::optional(field.integer(0)) : std::nullopt;
}

// These steer llama-server's context shifting. Brasa has none, so a valid value has no effect.
void check_shift_fields(const Field& body) {
  for (const auto& [name, lowest] : {std::pair{"n_keep", -1}, {"n_discard", 0}, {"n_cache_reuse", 0}}) {
    if (const Field field = body[name]) field.integer(lowest);
  }
}

void add_raw_prompt(GenerationRequest& request, const Field& field, const ServedModel& model) {
  if (field.json().is_object()) {  // llama-server's form for text with images
    refuse_unsupported(field["multimodal_data"]);
    field["prompt_string"].string();
    return add_raw_prompt(request, field["prompt_string"], model);
  }
  std::vector<Token> prompt = read_tokens(field, model.tokenizer, /*parse_special=*/true);
  // A client that begins with ids has chosen its own first token.
  if (!prompt.empty() && field.json().front().is_string()) ensure_bos(prompt, model.tokenizer);
  add_prompt(request, std::move(prompt), field, model);
}

}  // namespace

GenerationRequest read_generation_fields(const Field& body, const ServedModel& model, const std::string& scope,
                                         const FieldNames& names) {
  refuse_unsupported(body["lora"]);
  check_shift_fields(body);

  const Field copies = body["n"] ? body["n"] : body["n_cmpl"];
  return {.copies = copies ? copies.integer(1, names.has_choices ? GenerationRequest::kMaxChoices : 1) : 1,
          .generation = {.sampling = read_sampling(body, model.sampling, model.tokenizer),
                         .max_tokens = read_max_tokens(body, names.limit, model),
                         .ignore_end_tokens = body["ignore_eos"].boolean(false),
                         .reuse_cache = body["cache_prompt"].boolean(model.reuse_cache),
                         .cache_scope = scope,
                         .slot = read_slot(body["id_slot"])},
          .stop_strings = read_stop_strings(body[names.stop]),
          .line_limits = read_line_limits(body),
          .stream = body["stream"].boolean(false),
          .return_progress = body["return_progress"].boolean(false),
          .timings_per_token = body["timings_per_token"].boolean(false)};
}

GenerationRequest read_generation_request(const Field& body, const ServedModel& model, const std::string& scope) {
  GenerationRequest request = read_generation_fields(body, model, scope, {});
  request.generation.constraint = compile_format(read_format(body, body["response_format"]), model, scope);
  return request;
}

void add_prompt(GenerationRequest& request, std::vector<Token> prompt, const Field& source, const ServedModel& model) {
  if (prompt.empty()) source.fail("must not be empty");
  const int context = model.engine.context();
  if (prompt.size() >= context) throw OverflowError(source.path(), prompt.size(), context);
  request.prompts.push_back(std::move(prompt));
}

void read_prompts(GenerationRequest& request, const Field& prompt, const ServedModel& model) {
  const Json& value = prompt.json();
  if (!value.is_array() || value.empty() || std::ranges::any_of(value, &Json::is_number)) {
    add_raw_prompt(request, prompt, model);
    return;
  }
  for (const Field& item : prompt.items(GenerationRequest::kMaxChoices / request.copies)) {
    add_raw_prompt(request, item, model);
  }
}

void refuse_unsupported(const Field& field, const Json& neutral) {
  const Json& value = field.json();
  if (value.is_string() ? field.string().empty() : value.empty()) return;
  if (value == neutral) return;
  field.fail(neutral.is_null() ? "is not supported" : std::format("is supported only as {}", neutral.dump()));
}

}  // namespace brasa
