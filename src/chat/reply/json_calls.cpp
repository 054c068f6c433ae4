#include <utility>

#include "chat/reply/call_reader.h"
#include "chat/reply/reply_format.h"

namespace brasa {
namespace {

// Models mix up the two families' keys.
bool is_arguments_key(std::optional<std::string_view> key) {
  return key == kHermesJson.arguments_key || key == kLlamaJson.arguments_key;
}

// A short string without escapes.
std::optional<std::string_view> eat_string(Cursor& in) {
  in.eat_any_of(kBlanks);
  return in.sees("'") ? in.eat_name("'", "'") : in.eat_name("\"", "\"");
}

// A member up to its value.
std::optional<std::string_view> eat_key(Cursor& in) {
  const size_t begin = in.position();
  in.eat_after_blanks(",");
  const std::optional<std::string_view> key = eat_string(in);
  if (key && in.eat_after_blanks(":")) return key;
  in.seek(begin);
  return std::nullopt;
}

// {"name": NAME, "arguments": OBJECT}, in either order. Other members are ignored.
class JsonCallReader final : public CallReader {
 public:
  explicit JsonCallReader(const ReplyFormat& format) : format_(format) {}

  std::optional<CallHead> eat_head(Cursor& in) const override {
    if (in.eat("[")) in.eat_any_of(kBlanks);
    if (!in.eat("{")) return std::nullopt;
    size_t member = in.position();
    std::optional<std::string_view> key = eat_key(in);
    for (int skipped = 0; skipped < 2 && (key == "type" || key == "id") && eat_string(in); ++skipped) {
      member = in.position();
      key = eat_key(in);
    }
    if (is_arguments_key(key) && in.eat_after_blanks("{")) {
      in.seek(member);
      return CallHead{.is_firm = true};
    }
    const std::optional<std::string_view> name = key == "name" ? eat_string(in) : std::nullopt;
    if (!name) return std::nullopt;
    const size_t end = in.position();
    const bool is_firm = in.eat_after_blanks("}") ? ValueSchema::of_tool(format_.tools, *name).has_value()
                                                  : is_arguments_key(eat_key(in));
    in.seek(end);
    return CallHead{.name = std::string(*name), .is_firm = is_firm};
  }

  void start(std::string name) override { call_ = {.name = std::move(name)}; }

  Progress step(Cursor& in, std::string& arguments) override {
    return call_.value ? read_value(*call_.value, in, arguments) : read_member(in, arguments);
  }

  const std::string& name() const override { return call_.name; }

 private:
  struct Call {
    std::string name;
    std::optional<size_t> early_arguments;  // where they begin; they are read again once the name gives their types
    std::optional<JsonReader> value;        // of the member that is being read
    bool is_in_arguments = false;
    bool has_arguments = false;  // all but their last brace has been written, which waits for the call's end
  };

  Progress read_member(Cursor& in, std::string& arguments) {
    if (in.take_blanks()) return Progress::kReading;
    const size_t begin = in.position();
    const std::optional<std::string_view> key = eat_key(in);
    if (!key) return read_end(in, arguments);

    if (key == "name" && call_.name.empty()) {
      const std::optional<std::string_view> name = eat_string(in);
      if (!name || in.is_undecided()) return Progress::kBroken;
      call_.name = *name;
      in.seek(call_.early_arguments.value_or(in.position()));
      return Progress::kReading;
    }
    const bool is_arguments = is_arguments_key(key) && !call_.has_arguments;
    // No arguments, in other words.
    if (is_arguments && (in.eat_after_blanks("null") || in.eat_after_blanks("\"\""))) return Progress::kReading;
    if (in.is_undecided()) return Progress::kReading;
    if (is_arguments && call_.name.empty()) call_.early_arguments = begin;
    call_.is_in_arguments = is_arguments && !call_.name.empty();
    call_.value.emplace(call_.is_in_arguments ? ValueSchema::of_arguments(format_.tools, call_.name) : ValueSchema());
    return Progress::kReading;
  }

  Progress read_value(JsonReader& value, Cursor& in, std::string& arguments) {
    std::string json;
    const Progress progress = value.step(in, json);
    if (in.is_undecided() || progress == Progress::kBroken) return progress;
    if (call_.is_in_arguments) {
      if (progress == Progress::kDone) {
        if (!json.ends_with('}')) return Progress::kBroken;
        json.pop_back();
        call_.has_arguments = true;
      }
      arguments += json;
    }
    if (progress == Progress::kDone) call_.value.reset();
    return Progress::kReading;
  }

  // The last brace is often left out.
  Progress read_end(Cursor& in, std::string& arguments) const {
    const std::string_view wrapper_close = format_.syntax->wrapper_close;
    in.eat(",");
    in.eat_any_of(kBlanks);
    const bool is_closed = in.eat("}") || (!wrapper_close.empty() && in.sees(wrapper_close));
    const bool is_over = !is_closed && (call_.has_arguments ? in.at_end() || in.hit_end() : in.ends_turn());
    if (in.is_undecided() || call_.name.empty() || !(is_closed || is_over)) return Progress::kBroken;
    if (!is_closed) in.take_until("");
    arguments += call_.has_arguments ? "}" : "{}";
    return Progress::kDone;
  }

  const ReplyFormat& format_;
  Call call_;
};

}  // namespace

std::unique_ptr<CallReader> make_json_call_reader(const ReplyFormat& format) {
  return std::make_unique<JsonCallReader>(format);
}

}  // namespace brasa
