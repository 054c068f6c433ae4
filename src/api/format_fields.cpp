#include "api/format_fields.h"

namespace brasa {
namespace {

using Kind = ResponseFormat::Kind;

FormatRequest read_schema(const Field& schema) {
  return {.format = {.kind = Kind::kJsonSchema, .schema = schema.object()}, .source = schema};
}

FormatRequest read_typed(const Field& typed) {
  const std::string type = typed["type"].optional_string().value_or("text");
  if (type == "text") return {.source = typed};
  if (type != "json_object" && type != "json_schema") typed["type"].fail("must be text, json_object or json_schema");
  // Chat completions nest the schema one level deeper than the other APIs.
  const Field schema = (typed["json_schema"] ? typed["json_schema"] : typed)["schema"];
  if (schema || (type == "json_schema" && !typed["json_schema"])) return read_schema(schema);
  return {.format = {.kind = Kind::kJsonSchema, .schema = {{"type", "object"}}}, .source = typed};
}

}  // namespace

FormatRequest read_format(const Field& body, const Field& typed) {
  FormatRequest request = read_typed(typed);
  const auto take = [&](FormatRequest other) {
    if (request.format.kind != Kind::kText) other.source.fail(std::format("cannot go with {}", request.source.path()));
    request = std::move(other);
  };
  if (const Field schema = body["json_schema"]) take(read_schema(schema));
  if (const Field grammar = body["grammar"]; grammar && !grammar.string().empty()) {
    take({.format = {.kind = Kind::kGrammar, .grammar = grammar.string()}, .source = grammar});
  }
  return request;
}

ConstraintFactory compile_format(const FormatRequest& request, const ServedModel& model, std::string_view scope) {
  return request.source.blame([&] { return model.chat.constraints().for_completion(request.format, scope); });
}

}  // namespace brasa
