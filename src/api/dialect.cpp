#include "api/dialect.h"

#include <spdlog/spdlog.h>

#include <mutex>
#include <optional>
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
      : dialect_(std::move(dialect)), request_(dialect_->request()), reply_(std::move(reply)) {
    for (int index = 0; index < request_.choices(); ++index) choices_.push_back({.index = index});
    if (!request_.stream) return;
    reply_->begin_events(serialize(dialect_->empty_event(0)));
    dialect_->begin_stream(*reply_);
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
    std::string body;
  };

  void on(const Choice& choice, const ProgressEvent& event) {
    const Usage& usage = event.usage;
    if (usage.prompt_time >= logged_at_ + kProgressInterval && usage.processed_tokens < usage.prompt_tokens) {
      logged_at_ = usage.prompt_time;
      spdlog::info("prompt: {} of {} tokens ({} cached) at {:.1f}/s", usage.processed_tokens, usage.prompt_tokens,
                   usage.cached_tokens, prompt_speed(usage));
    }
    if (!request_.stream || !request_.return_progress) return;
    Json data = dialect_->empty_event(choice.index);
    data["prompt_progress"] = progress_json(event.usage);
    reply_->send_event(serialize(data));
  }

  void on(Choice& choice, TextEvent& event) {
    choice.text += event.text;
    if (!request_.stream) {
      for (OutputToken& token : event.tokens) {
        kept_logprobs_ += token.sample.top_logprobs.size();
        choice.tokens.push_back(std::move(token));
      }
      if (kept_logprobs_ > kMaxKeptLogprobs) {
        fail(400, std::format("a reply with more than {} log-probabilities needs stream to be true", kMaxKeptLogprobs));
      }
      return;
    }
    Json data = dialect_->text_event(choice.index, event);
    if (request_.timings_per_token) data["timings"] = timings_json(event.usage);
    reply_->send_event(serialize(data));
  }

  void on(Choice& choice, FinishEvent& event) {
    choice.finish = std::move(event);
    const Outcome& outcome = choice.finish.outcome;
    log_outcome(outcome);
    if (outcome.reason == FinishReason::kFailed) {
      fail(500, outcome.error);
    } else if (outcome.reason == FinishReason::kCancelled) {
      fail(500, "the request was cancelled");
    } else if (request_.stream && !failure_) {
      reply_->send_event(serialize(dialect_->finish_event(choice)));
    }
    if (++finished_ == choices_.size()) conclude();
  }

  void on(const Choice& /*choice*/, const auto& /*event*/) {}  // plain text has no reasoning or calls

  void fail(int status, std::string_view message) {
    if (!failure_) failure_ = Failure{.status = status, .body = serialize(error_json(status, message))};
  }

  void conclude() {
    if (request_.stream) {
      if (failure_) {
        reply_->send_event(failure_->body);
      } else {
        dialect_->end_stream(choices_, *reply_);
      }
      reply_->end_events();
    } else if (failure_) {
      reply_->send(failure_->status, failure_->body);
    } else {
      // With log-probabilities the body can be many megabytes, and the engine's thread has other requests to serve.
      reply_->send_deferred([self = shared_from_this()] { return serialize(self->dialect_->whole(self->choices_)); });
    }
  }

  const std::unique_ptr<const Dialect> dialect_;
  const GenerationRequest& request_;
  const std::shared_ptr<HttpReply> reply_;

  std::mutex mutex_;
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

void generate(std::unique_ptr<const Dialect> dialect, const ServedModel& model,
              const std::shared_ptr<HttpReply>& reply) {
  const GenerationRequest& request = dialect->request();
  const auto responder = std::make_shared<Responder>(std::move(dialect), reply);

  std::vector<Ticket> tickets;
  for (int index = 0; index < request.choices(); ++index) {
    const auto sink = [responder, index](Event event) { return responder->receive(index, std::move(event)); };
    tickets.push_back(model.engine.submit(generation_of(request, index),
                                          std::make_shared<EventStream>(model.tokenizer, request.stop_strings, sink)));
  }
  reply->on_abandoned([&engine = model.engine, tickets = std::move(tickets)] {
    for (const Ticket ticket : tickets) engine.cancel(ticket);
  });
}

}  // namespace brasa
