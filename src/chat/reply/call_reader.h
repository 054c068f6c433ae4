#pragma once

#include <memory>
#include <optional>
#include <string>

#include "chat/reply/cursor.h"
#include "chat/reply/json_reader.h"

namespace brasa {

struct ReplyFormat;

// What opens a call, after the wrapper if there is one.
struct CallHead {
  std::string name;      // empty if it comes after the arguments
  bool is_firm = false;  // what follows belongs to a call too
};

// Reads one reply's calls, in one syntax, and writes their arguments as JSON.
class CallReader {
 public:
  virtual ~CallReader() = default;

  // Only looks ahead. The cursor may be anywhere after a failure.
  virtual std::optional<CallHead> eat_head(Cursor& in) const = 0;
  virtual void start(std::string name) = 0;
  // One step after the head, as Cursor describes. Appends to `arguments`, which are one JSON object when the call is
  // done, and are no JSON at all if it is broken. Nothing is appended before the call has a name.
  virtual Progress step(Cursor& in, std::string& arguments) = 0;
  virtual const std::string& name() const = 0;
};

// The format has a syntax, and outlives the reader.
std::unique_ptr<CallReader> make_json_call_reader(const ReplyFormat& format);  // Hermes, Llama 3
std::unique_ptr<CallReader> make_xml_call_reader(const ReplyFormat& format);   // Qwen, MiniMax

}  // namespace brasa
