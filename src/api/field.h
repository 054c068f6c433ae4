#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "api/errors.h"
#include "base/json.h"

namespace brasa {

// A place in a request's JSON, which knows its own path. A missing value and null are the same thing. Asking for the
// wrong type throws a RequestError that names the path.
class Field {
 public:
  // The JSON must outlive every Field made from this one.
  explicit Field(const Json& body) : value_(&body) {}

  explicit operator bool() const { return !value_->is_null(); }
  const Json& json() const { return *value_; }
  const std::string& path() const { return path_; }

  // These three treat a missing value as an empty one.
  Field operator[](std::string_view key) const;
  std::vector<std::pair<std::string_view, Field>> members() const;
  std::vector<Field> items(size_t most = std::numeric_limits<size_t>::max()) const;

  const Json& object() const;
  const std::string& string() const;
  std::optional<std::string> optional_string() const;
  bool boolean(bool fallback) const;
  double number() const;
  // Takes 3.0 as 3.
  int integer(int lowest, int highest = std::numeric_limits<int>::max()) const;

  // Throws a RequestError that reads "<path> <complaint>".
  [[noreturn]] void fail(std::string_view complaint) const;

  // Runs a lower layer on this field's value, and makes any Error that it throws this field's fault.
  template <class Work>
  decltype(auto) blame(Work work) const {
    try {
      return work();
    } catch (const RequestError&) {
      throw;
    } catch (const Error& error) {
      throw fault(error.what());
    }
  }

 private:
  Field(const Json& value, std::string path) : value_(&value), path_(std::move(path)) {}
  Field member(std::string_view key, const Json& value) const;
  void expect(bool is_right, std::string_view type) const;
  RequestError fault(std::string_view message) const;

  const Json* value_;
  std::string path_;
};

}  // namespace brasa
