#include "api/json_text.h"

#include <unordered_map>
#include <utility>
#include <vector>

#include "api/errors.h"
#include "base/json.h"

namespace brasa {
namespace {

// Builds a value from the parser's events. The library's own builder has no limits, and with ordered objects it takes
// quadratic time: it searches the members for each new key.
class Builder final : public Json::json_sax_t {
 public:
  explicit Builder(std::string_view name) : name_(name) {}

  Json take() { return std::move(open_.front().values.front()); }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(value); }
  bool binary(binary_t& /*value*/) override { return false; }

  bool start_array(size_t /*size*/) override { return open(); }
  bool end_array() override { return add(close().values); }

  bool start_object(size_t /*size*/) override { return open(); }
  bool key(string_t& key) override {
    open_.back().keys.push_back(key);
    return true;
  }
  bool end_object() override {
    auto [keys, values] = close();
    Json::object_t members;
    members.reserve(keys.size());
    std::unordered_map<std::string_view, Json*> slots;
    for (size_t i = 0; i < keys.size(); ++i) {
      Json*& slot = slots[keys[i]];
      if (slot == nullptr) slot = &members.emplace_back(keys[i], nullptr).second;
      *slot = std::move(values[i]);  // of a repeated key, the last value counts
    }
    return add(std::move(members));
  }

  bool parse_error(size_t position, const std::string& /*token*/, const Json::exception& /*error*/) override {
    throw RequestError("", std::format("{} is not valid JSON: the fault is at byte {}", name_, position));
  }

 private:
  struct Container {
    std::vector<std::string> keys;
    Json::array_t values;
  };

  bool add(Json value) {
    if (++count_ > kMaxJsonValues) {
      throw RequestError("", std::format("{} holds more than {} values", name_, kMaxJsonValues));
    }
    open_.back().values.push_back(std::move(value));
    return true;
  }

  bool open() {
    if (open_.size() > kMaxJsonDepth) {
      throw RequestError("", std::format("{} is nested more than {} levels deep", name_, kMaxJsonDepth));
    }
    open_.emplace_back();
    return true;
  }

  Container close() {
    Container container = std::move(open_.back());
    open_.pop_back();
    return container;
  }

  std::string_view name_;
  std::vector<Container> open_{1};  // the first holds the whole value
  size_t count_ = 0;
};

}  // namespace

Json parse_object(std::string_view text, std::string_view name) {
  Builder builder(name);
  Json::sax_parse(text, &builder);
  Json value = builder.take();
  if (!value.is_object()) throw RequestError("", std::format("{} must be a JSON object", name));
  return value;
}

std::string serialize(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

}  // namespace brasa
