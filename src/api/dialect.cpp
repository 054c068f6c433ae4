#include "api/dialect.h"

#include <spdlog/spdlog.h>

#include <mutex>
#include <optional>
#include <random>
#include <utility>

#include "api/json_text.h"
#include "api/reports.h"
#include "chat/event_stream.h"

namespace brasa {
namespace {

// Each takes hundreds of bytes while a reply is being written.
constexpr size_t kMaxKeptLogprobs = 1'000'000;
constexpr std::chrono::seconds kProgressInterval{5};  // between the log's lines on a long prompt

std::string_view describe(FinishReason reason) {
  switch (reason) {
    case FinishReason::kEndToken:
      return "end token";
    case FinishReason::kLimit:
      return "length";
    case FinishReason::kStopped:
      return "stopped";
    case FinishReason::kCancelled:
      return "cancelled";
    case FinishReason::kFailed:
      break;
  }
  return "failed";
}

void log_outcome(const Outcome& outcome) {
  const Usage& usage = outcome.usage;
  spdlog::info("request: {} prompt tokens ({} cached) at {:.1f}/s, {} generated at {:.1f}/s, {}", usage.prompt_tokens,
               usage.cached_tokens, prompt_speed(usage), usage.generated_tokens, generation_speed(usage),
               describe(outcome.reason));
  // The engine sees only token ids, so its messages quote no text.
  if (outcome.reason == FinishReason::kFailed) spdlog::error("generation failed: {}", outcome.error);
}

// Gathers the events of a request's choices, and writes its reply.
class Responder : public std::enable_shared_from_this<Responder> {
 public:
  Responder(std::unique_ptr<const Dialect> dialect, std::shared_ptr<HttpReply> reply)
      : dialect_(std::move(dialect)),
        request_(dialect_->request()),
        reply_(std::move(reply)),
        writer_(*reply_, dialect_->api()) {
    for (int index = 0; index < request_.choices(); ++index) choices_.push_back({.index = index});
    if (!request_.stream) return;
    writer_.begin(dialect_->empty_event(0));
    dialect_->begin_stream(writer_);
  }

  // Returns whether the choice is still wanted.
  bool receive(int index, Event event) {
    const std::scoped_lock lock(mutex_);
    std::visit([&](auto& kind) { on(choices_[index], kind); }, event);
    return !failure_;
  }

 private:
  struct Failure {
    int status;
    Json body;
  };

  bool streams() const { return request_.stream && !failure_; }

  void on(Choice& choice, const ProgressEvent& event) {
    const Usage& usage = choice.usage = event.usage;
    if (usage.prompt_time >= logged_at_ + kProgressInterval && usage.processed_tokens < usage.prompt_tokens) {
      logged_at_ = usage.prompt_time;
      spdlog::info("prompt: {} of {} tokens ({} cached) at {:.1f}/s", usage.processed_tokens, usage.prompt_tokens,
                   usage.cached_tokens, prompt_speed(usage));
    }
    if (!streams() || !request_.return_progress) return;
    Json data = dialect_->empty_event(choice.index);
    data["prompt_progress"] = progress_json(usage);
    writer_.send(std::move(data));
  }

  void on(Choice& choice, ReasoningEvent& event) {
    choice.reasoning_tokens += static_cast<int>(event.tokens.size());
    extend(choice, Part::Kind::kReasoning, {.text = std::move(event.text), .usage = event.usage});
  }

  void on(Choice& choice, TextEvent& event) {
    choice.text += event.text;
    extend(choice, Part::Kind::kText, event);
    if (request_.stream) return;
    for (OutputToken& token : event.tokens) {
      kept_logprobs_ += token.sample.top_logprobs.size();
      choice.tokens.push_back(std::move(token));
    }
    if (kept_logprobs_ > kMaxKeptLogprobs) {
      fail(400, std::format("a reply with more than {} log-probabilities needs stream to be true", kMaxKeptLogprobs));
    }
  }

  void on(Choice& choice, CallStartEvent& event) {
    begin_part(choice, {.kind = Part::Kind::kCall, .call = std::move(event)});
  }

  void on(Choice& choice, CallArgumentsEvent& event) {
    extend(choice, Part::Kind::kCall, {.text = std::move(event.text), .usage = event.usage});
  }

  void on(Choice& choice, const CallEndEvent& event) { end_part(choice, event.complete); }

  void on(Choice& choice, FinishEvent& event) {
    choice.finish = std::move(event);
    const Outcome& outcome = choice.finish.outcome;
    choice.usage = outcome.usage;
    log_outcome(outcome);
    if (outcome.reason == FinishReason::kFailed) fail(500, outcome.error);
    if (outcome.reason == FinishReason::kCancelled) fail(500, "the request was cancelled");
    end_part(choice, !failure_ && !choice.is_cut_off());
    if (streams()) {
      if (choice.parts.empty()) dialect_->begin_choice(choice, writer_);
      writer_.send(dialect_->finish_event(choice));
    }
    if (++finished_ == choices_.size()) conclude();
  }

  void begin_part(Choice& choice, Part part) {
    end_part(choice, /*is_complete=*/true);
    if (streams() && choice.parts.empty()) dialect_->begin_choice(choice, writer_);
    choice.parts.push_back(std::move(part));
    if (streams()) dialect_->begin_part(choice, writer_);
  }

  void extend(Choice& choice, Part::Kind kind, const TextEvent& delta) {
    choice.usage = delta.usage;
    if (choice.parts.empty() || choice.parts.back().kind != kind) begin_part(choice, {.kind = kind});
    choice.parts.back().text += delta.text;
    if (!streams()) return;
    Json data = dialect_->delta_event(choice, delta);
    if (data.is_null()) return;
    if (request_.timings_per_token) data["timings"] = timings_json(delta.usage);
    writer_.send(std::move(data));
  }

  void end_part(Choice& choice, bool is_complete) {
    if (choice.parts.empty() || choice.parts.back().status != Part::Status::kOpen) return;
    choice.parts.back().status = is_complete ? Part::Status::kComplete : Part::Status::kCutOff;
    if (streams()) dialect_->end_part(choice, writer_);
  }

  void fail(int status, std::string_view message) {
    if (!failure_) failure_ = Failure{.status = status, .body = error_json(dialect_->api(), status, message)};
  }

  void conclude() {
    if (request_.stream) {
      if (failure_) {
        writer_.send(dialect_->failure_event(choices_.front(), failure_->body));
      } else {
        dialect_->end_stream(choices_, writer_);
      }
      reply_->end_events();
    } else if (failure_) {
      reply_->send(failure_->status, serialize(failure_->body));
    } else {
      // With log-probabilities the body can be many megabytes, and the engine's thread has other requests to serve.
      reply_->send_deferred([self = shared_from_this()] { return serialize(self->dialect_->whole(self->choices_)); });
    }
  }

  const std::unique_ptr<const Dialect> dialect_;
  const GenerationRequest& request_;
  const std::shared_ptr<HttpReply> reply_;

  std::mutex mutex_;
  EventWriter writer_;
  std::vector<Choice> choices_;
  Usage::Duration logged_at_{};
  size_t finished_ = 0;
  size_t kept_logprobs_ = 0;
  std::optional<Failure> failure_;  // the first, which ends every choice
};

Generation generation_of(const GenerationRequest& request, int index) {
  Generation generation = request.generation;
  generation.prompt = request.prompts[index / request.copies];
  // With one seed the copies of a prompt would all say the same.
  if (int64_t& seed = generation.sampling.seed; seed >= 0) seed ^= index % request.copies;
  return generation;
}

}  // namespace

std::string random_id() {
  std::random_device random;
  return std::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

void generate(std::unique_ptr<const Dialect> dialect, const ServedModel& model,
              const std::shared_ptr<HttpReply>& reply) {
  const GenerationRequest& request = dialect->request();
  const auto responder = std::make_shared<Responder>(std::move(dialect), reply);

  std::vector<Ticket> tickets;
  for (int index = 0; index < request.choices(); ++index) {
    const auto sink = [responder, index](Event event) { return responder->receive(index, std::move(event)); };
    auto stream = std::make_shared<EventStream>(model.tokenizer, request.reply_format, request.stop_strings, sink,
                                                request.observer);
    tickets.push_back(model.engine.submit(generation_of(request, index),
                                          limit_lines(std::move(stream), request.line_limits, model.tokenizer)));
  }
  reply->on_abandoned([&engine = model.engine, tickets = std::move(tickets)] {
    for (const Ticket ticket : tickets) engine.cancel(ticket);
  });
}

}  // namespace brasa
