#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace brasa {

inline constexpr std::string_view kBlanks = " \t\r\n";

// What follows the text that has been generated so far.
enum class Ending { kMoreToCome, kEndOfTurn, kCutOff };

// Reads text that may still grow. It notes when an answer depended on where the text ends, so a parser works in short
// steps, each with a fresh cursor, and takes a step again later if it was undecided. Such a step must change nothing.
// That is what makes the result independent of how the text arrives.
class Cursor {
 public:
  // The longest name, word or run of blanks inside markup. It bounds the cost of taking a step again.
  static constexpr size_t kMostLookahead = 256;

  Cursor(std::string_view text, size_t position, Ending ending) : text_(text), position_(position), ending_(ending) {}

  size_t position() const { return position_; }
  void seek(size_t position) { position_ = position; }
  std::string_view since(size_t begin) const { return text_.substr(begin, position_ - begin); }
  std::string_view rest() const { return text_.substr(position_); }

  Ending ending() const { return ending_; }
  bool hit_end() const { return hit_end_; }
  bool is_undecided() const { return hit_end_ && ending_ == Ending::kMoreToCome; }
  bool is_cut_off() const { return hit_end_ && ending_ == Ending::kCutOff; }

  // These look ahead. One that fails does not move.
  bool at_end();
  bool ends_turn();  // only blanks are left, and the model meant to stop
  bool sees(std::string_view literal);
  bool eat(std::string_view literal);
  bool eat_after_blanks(std::string_view literal);
  std::string_view eat_any_of(std::string_view characters);
  // `open`, a name on one line, and `close`. Returns the name, which is not empty.
  std::optional<std::string_view> eat_name(std::string_view open, std::string_view close);

  // These take what has come, however long, and leave the rest to the next step.
  bool take_blanks();
  std::string_view take_until(std::string_view stops);  // at least one byte, whatever it is

 private:
  std::string_view text_;
  size_t position_;
  Ending ending_;
  bool hit_end_ = false;
};

// Whether this could name a tool or a parameter, unlike the "..." or "<name>" of a sentence about them.
bool is_identifier(std::string_view name);

}  // namespace brasa
