#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "grammar/schema.h"

namespace brasa {

// The keywords of several JSON Schema objects that a value must satisfy at once. Nothing here follows a subschema.
class Keywords {
 public:
  // Is told of each keyword that is left out.
  using Report = std::function<void(std::string_view)>;

  Keywords(std::vector<const Json*> parts, Report report);

  const std::vector<const Json*>& parts() const { return parts_; }
  // The keyword's values that are of the right kind.
  std::vector<const Json*> values(std::string_view keyword, bool (Json::*is_right)() const noexcept) const;
  bool has(std::string_view keyword) const;
  void report(std::string_view what) const { report_(what); }
  void report_each(std::initializer_list<std::string_view> keywords) const;

  // Whether `type` names it or, without that, another keyword is about it. "number" includes "integer".
  bool wants(std::string_view type) const;
  bool wants_any() const;
  // The values of `enum` and `const` that fit the type, the range and the length.
  std::optional<std::vector<Json>> constants() const;

  Count count(std::string_view least, std::string_view most) const;
  NumberRange number_range() const;
  // These two are empty if no value fits.
  std::optional<NumberRange> numbers() const;
  std::optional<StringSchema> strings() const;

 private:
  bool allows(std::string_view type) const;
  bool fits(const Json& value) const;

  std::vector<const Json*> parts_;
  Report report_;
  std::optional<std::vector<std::string_view>> types_;
};

}  // namespace brasa
