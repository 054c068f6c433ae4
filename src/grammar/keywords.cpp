#include "grammar/keywords.h"

#include <algorithm>
#include <climits>

#include "base/error.h"
#include "grammar/strings.h"

namespace brasa {
namespace {

constexpr std::array<std::string_view, 7> kTypes = {"null",   "boolean", "integer", "number",
                                                    "string", "array",   "object"};

using Entry = std::pair<std::string_view, std::string_view>;

constexpr Entry kTypeOfKeyword[] = {
    {"minimum", "number"},
    {"maximum", "number"},
    {"exclusiveMinimum", "number"},
    {"exclusiveMaximum", "number"},
    {"multipleOf", "number"},
    {"pattern", "string"},
    {"minLength", "string"},
    {"maxLength", "string"},
    {"items", "array"},
    {"prefixItems", "array"},
    {"minItems", "array"},
    {"maxItems", "array"},
    {"uniqueItems", "array"},
    {"contains", "array"},
    {"properties", "object"},
    {"additionalProperties", "object"},
    {"required", "object"},
    {"patternProperties", "object"},
    {"minProperties", "object"},
    {"maxProperties", "object"},
    {"propertyNames", "object"},
};

// Other formats are annotations, as all are by default in JSON Schema.
std::string pattern_of_format(std::string_view format) {
  constexpr std::string_view kDate =
      R"(\d{4}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))"
      R"(|(\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29)";
  constexpr std::string_view kTime = R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))";
  if (format == "date") return std::format("^({})$", kDate);
  if (format == "time") return std::format("^{}$", kTime);
  if (format == "date-time") return std::format("^({})T{}$", kDate, kTime);
  if (format == "uuid") return "^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$";
  if (format == "ipv4") return std::format(R"(^{0}(\.{0}){{3}}$)", R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))");
  if (format == "email") return R"(^[\w%+'-]+(\.[\w%+'-]+)*@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)+$)";
  return {};
}

long double exact(const Json& number) {
  if (number.is_number_unsigned()) return number.get<uint64_t>();
  if (number.is_number_integer()) return number.get<int64_t>();
  return number.get<double>();
}

// Empty if `type` is malformed.
std::vector<std::string_view> named_types(const Json& schema) {
  const Json& type = schema["type"];
  std::vector<std::string_view> names;
  for (const Json& name : type) {  // a string iterates over itself
    const auto* known = name.is_string() ? std::ranges::find(kTypes, name.get_ref<const std::string&>()) : kTypes.end();
    if (known == kTypes.end() || names.size() > 2 * kTypes.size()) return {};
    names.push_back(*known);
    if (*known == "number") names.emplace_back("integer");
  }
  if (const auto nullable = schema.find("nullable"); nullable != schema.end() && *nullable == true) {  // OpenAPI's
    names.emplace_back("null");
  }
  return names;
}

}  // namespace

Keywords::Keywords(std::vector<const Json*> parts, Report report)
    : parts_(std::move(parts)), report_(std::move(report)) {
  for (const Json* part : parts_) {
    if (!part->contains("type")) continue;
    const std::vector<std::string_view> names = named_types(*part);
    if (names.empty()) {
      report_("a malformed 'type'");
    } else if (types_) {
      std::erase_if(*types_, [&](std::string_view type) { return std::ranges::count(names, type) == 0; });
    } else {
      types_ = names;
    }
  }
}

std::vector<const Json*> Keywords::values(std::string_view keyword, bool (Json::*is_right)() const noexcept) const {
  std::vector<const Json*> found;
  for (const Json* part : parts_) {
    const auto value = part->find(keyword);
    if (value == part->end() || value->is_null()) continue;
    if (std::invoke(is_right, *value)) {
      found.push_back(&*value);
    } else {
      report_(std::format("a malformed '{}'", keyword));
    }
  }
  return found;
}

bool Keywords::has(std::string_view keyword) const {
  return std::ranges::any_of(parts_, [&](const Json* part) { return part->contains(keyword); });
}

void Keywords::report_each(std::initializer_list<std::string_view> keywords) const {
  for (const std::string_view keyword : keywords) {
    if (has(keyword)) report_(std::format("'{}'", keyword));
  }
}

bool Keywords::allows(std::string_view type) const { return !types_ || std::ranges::count(*types_, type) > 0; }

bool Keywords::wants(std::string_view type) const {
  if (types_) return allows(type);
  return std::ranges::any_of(kTypeOfKeyword,
                             [&](const Entry& entry) { return entry.second == type && has(entry.first); });
}

bool Keywords::wants_any() const {
  return !types_ && std::ranges::none_of(kTypes, [&](std::string_view type) { return wants(type); });
}

bool Keywords::fits(const Json& value) const {
  if (value.is_number()) return allows("integer") && number_range().contains(exact(value));
  if (!value.is_string()) return allows(value.type_name());
  const auto starts_character = [](char byte) { return (byte & 0xC0) != 0x80; };
  return allows("string") &&
         count("minLength", "maxLength")
             .contains(std::ranges::count_if(value.get_ref<const std::string&>(), starts_character));
}

std::optional<std::vector<Json>> Keywords::constants() const {
  std::optional<std::vector<Json>> constants;
  const auto keep = [&](std::vector<Json> listed) {
    std::ranges::sort(listed, std::less());
    if (!constants) constants = listed;
    std::erase_if(*constants,
                  [&](const Json& value) { return !std::ranges::binary_search(listed, value, std::less()); });
  };
  for (const Json* part : parts_) {
    if (part->contains("const")) keep(std::vector<Json>(1, (*part)["const"]));
  }
  for (const Json* listed : values("enum", &Json::is_array)) keep(listed->get_ref<const Json::array_t&>());
  if (constants) std::erase_if(*constants, [&](const Json& value) { return !fits(value); });
  return constants;
}

Count Keywords::count(std::string_view least, std::string_view most) const {
  const auto clamped = [](const Json* value) { return static_cast<int>(std::clamp(value->get<double>(), 0.0, 1e9)); };
  Count count;
  for (const Json* value : values(least, &Json::is_number)) count.least = std::max(count.least, clamped(value));
  for (const Json* value : values(most, &Json::is_number))
    count.most = std::min(count.most.value_or(INT_MAX), clamped(value));
  return count;
}

NumberRange Keywords::number_range() const {
  NumberRange range{.is_integer = !allows("number")};
  // `inwards` is the direction in which the bound gets tighter.
  const auto tighten = [&](NumberRange::Bound& bound, int inwards, std::string_view name, std::string_view exclusive) {
    const auto offer = [&](const Json& number, bool is_exclusive) {
      const long double value = exact(number);
      if (inwards * value > inwards * bound.value || (value == bound.value && is_exclusive)) {
        bound = {.value = value, .is_exclusive = is_exclusive};
      }
    };
    for (const Json* value : values(name, &Json::is_number)) offer(*value, false);
    for (const Json* part : parts_) {
      const auto value = part->find(exclusive);
      if (value == part->end()) continue;
      if (value->is_number()) offer(*value, true);
      if (*value == true && part->contains(name) && (*part)[name].is_number()) offer((*part)[name], true);  // draft 4
    }
  };
  tighten(range.low, 1, "minimum", "exclusiveMinimum");
  tighten(range.high, -1, "maximum", "exclusiveMaximum");
  return range;
}

std::optional<NumberRange> Keywords::numbers() const {
  NumberRange range = number_range();
  for (const Json* step : values("multipleOf", &Json::is_number)) {
    if (*step != 1) report_("'multipleOf'");
    range.is_integer = range.is_integer || *step == 1;
  }
  Ebnf scratch;
  return write_number(scratch, range) ? std::optional(range) : std::nullopt;
}

std::optional<StringSchema> Keywords::strings() const {
  StringSchema strings{.length = count("minLength", "maxLength")};
  if (!strings.length.contains(strings.length.least)) return std::nullopt;
  const auto adopt = [&](const std::string& pattern, bool is_annotation) {
    try {
      if (!strings.pattern.empty()) throw Error("it is the second");
      Ebnf scratch;
      const Count length = write_pattern(scratch, pattern, Spelling::kJson).length;
      const bool is_too_short = length.least < strings.length.least;
      const bool is_too_long = !strings.length.contains(length.most.value_or(INT_MAX)) && strings.length.most;
      if (is_annotation && (is_too_short || is_too_long)) return;
      if (is_too_short || is_too_long)
        report_(std::format("'{}' beside 'pattern'", is_too_short ? "minLength" : "maxLength"));
      strings.pattern = pattern;
    } catch (const Error& error) {
      if (!is_annotation) report_(std::format("'pattern' ({})", error.what()));
    }
  };
  for (const Json* pattern : values("pattern", &Json::is_string)) adopt(pattern->get<std::string>(), false);
  for (const Json* format : values("format", &Json::is_string)) {
    if (const std::string pattern = pattern_of_format(format->get<std::string>()); !pattern.empty())
      adopt(pattern, true);
  }
  return strings;
}

}  // namespace brasa
