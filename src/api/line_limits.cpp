#include "api/line_limits.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace brasa {
namespace {

class LineLimiter final : public Listener {
 public:
  LineLimiter(std::shared_ptr<Listener> listener, LineLimits limits, Tokenizer tokenizer)
      : listener_(std::move(listener)), limits_(limits), tokenizer_(std::move(tokenizer)) {}

  void on_progress(const Usage& usage) override { listener_->on_progress(usage); }

  bool on_token(const Sample& sample, const Usage& usage) override {
    if (tokenizer_.type(sample.token) == TokenType::kControl) return listener_->on_token(sample, usage);
    const std::string_view piece = tokenizer_.piece(sample.token);
    const bool is_late = limits_.time.count() > 0 && usage.generation_time > limits_.time;
    const Indentation indentation = follow(piece);
    if (indentation != Indentation::kShortAtOnce && !listener_->on_token(sample, usage)) return false;
    is_met_ = indentation != Indentation::kEnough || (is_late && piece.find('\n') != std::string_view::npos);
    return !is_met_;
  }

  void on_finish(const Outcome& outcome) override {
    Outcome final = outcome;
    if (is_met_) final.reason = FinishReason::kLimit;
    listener_->on_finish(final);
  }

 private:
  // A token cannot be cut. One that also holds wanted text, such as ";\n}", is passed on whole.
  enum class Indentation { kEnough, kShortAtOnce, kShortAfterText };

  Indentation follow(std::string_view piece) {
    bool has_text = false;
    for (const char byte : piece) {
      if (byte == '\n') {
        indent_ = 0;
      } else if (byte == ' ' || byte == '\t') {
        if (indent_) ++*indent_;
      } else if (byte != '\r') {
        if (indent_ && *indent_ < limits_.least_indent) {
          return has_text ? Indentation::kShortAfterText : Indentation::kShortAtOnce;
        }
        indent_.reset();
        has_text = true;
      }
    }
    return Indentation::kEnough;
  }

  std::shared_ptr<Listener> listener_;
  LineLimits limits_;
  Tokenizer tokenizer_;
  std::optional<int> indent_;  // so far, of a new line that has nothing else yet
  bool is_met_ = false;
};

}  // namespace

LineLimits read_line_limits(const Field& body) {
  const auto read = [&](std::string_view name, int lowest) {
    return body[name] ? std::max(body[name].integer(lowest), 0) : 0;
  };
  return {.least_indent = read("n_indent", 0), .time = std::chrono::milliseconds(read("t_max_predict_ms", -1))};
}

std::shared_ptr<Listener> limit_lines(std::shared_ptr<Listener> listener, LineLimits limits,
                                      const Tokenizer& tokenizer) {
  if (limits.least_indent == 0 && limits.time.count() == 0) return listener;
  return std::make_shared<LineLimiter>(std::move(listener), limits, tokenizer);
}

}  // namespace brasa
