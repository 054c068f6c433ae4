#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "chat/reply/call_reader.h"
#include "chat/reply/cursor.h"

namespace brasa {

struct ReplyPart {
  enum class Kind {
    kReasoning,
    kThinkMarkup,  // the tags of a think block, and the blanks around them
    kText,
    kCallStart,  // its text is the name
    kArguments,
    kCallEnd,
    kCallBreak,  // ends a call that was cut off or malformed
  };

  Kind kind = Kind::kText;
  std::string text;
  size_t end = 0;  // bytes of generated text that had been read by then
};

// Splits a reply into reasoning, text and calls as it is generated, with the same result wherever it is cut, and in
// linear time. docs/tools.md gives the rules.
class ReplyParser {
 public:
  // The format outlives the parser.
  explicit ReplyParser(const ReplyFormat& format);

  // Takes whole UTF-8 characters, and returns the parts that are now certain.
  std::vector<ReplyPart> push(std::string_view text, Ending ending = Ending::kMoreToCome);

 private:
  enum class Place { kReasoning, kAnswer, kCall, kDebris };  // debris is the rest of a malformed call

  void read_prose(Cursor& in);
  bool read_think_tag(Cursor& in);
  bool read_call_markup(Cursor& in);
  bool read_call_head(Cursor& in, bool is_wrapped);
  bool is_call(const CallHead& head, bool is_wrapped) const;
  void read_call(Cursor& in);
  void read_debris(Cursor& in);

  void start_call(size_t end);
  void pass_markup(size_t end);
  void write_prose(size_t begin, size_t end);
  void write_last_blanks();
  void copy(ReplyPart::Kind kind, size_t begin, size_t end);
  void write(ReplyPart::Kind kind, std::string_view text, size_t end);

  const ReplyFormat& format_;
  std::unique_ptr<CallReader> calls_;  // null if they are not looked for
  std::string text_;                   // the prefill, and all that has been generated
  std::vector<ReplyPart> parts_;       // not yet returned

  size_t position_ = 0;
  size_t written_ = 0;  // in prose, blanks wait between here and `position_`, as markup may claim them
  Place place_;
  bool starts_line_ = true;
  bool follows_markup_;        // only blanks have come since
  bool follows_call_ = false;  // the same, and its wrapper is open
  bool has_text_ = false;
  bool has_calls_ = false;
  bool owes_think_close_ = false;  // a call began inside the think block
  bool owes_wrapper_close_ = false;
};

}  // namespace brasa
