#include "sampling/async_sampler.h"

#include <pthread.h>

#include "base/error.h"

namespace brasa {
namespace {

using namespace std::chrono_literals;

constexpr auto kPatience = 2ms;  // enough for an ordinary mask, so that its stream stays in the next pass
constexpr auto kLongestPick = 20s;

}  // namespace

struct AsyncSampler::Shared {
  Sampler sampler;
  std::vector<float> logits;
};

AsyncSampler::AsyncSampler(Sampler sampler)
    : shared_(std::make_shared<Shared>(Shared{.sampler = std::move(sampler)})) {}

AsyncSampler::~AsyncSampler() {
  if (!thread_.joinable()) return;
#ifdef SCHED_IDLE
  const sched_param priority{};
  pthread_setschedparam(thread_.native_handle(), SCHED_IDLE, &priority);  // no one wants its answer any more
#endif
  thread_.detach();
}

std::optional<Sample> AsyncSampler::sample(std::span<const float> logits) {
  if (!shared_->sampler.may_be_slow()) return shared_->sampler.sample(logits);
  shared_->logits.assign(logits.begin(), logits.end());
  std::packaged_task pick([shared = shared_] { return shared->sampler.sample(shared->logits); });
  std::future<Sample> result = pick.get_future();
  thread_ = std::thread(std::move(pick));
  pending_ = std::move(result);
  pending_since_ = std::chrono::steady_clock::now();
  return poll(true);
}

std::optional<Sample> AsyncSampler::poll(bool wait) {
  if (pending_.wait_for(wait ? kPatience : 0ms) == std::future_status::ready) {
    thread_.detach();
    return pending_.get();
  }
  if (std::chrono::steady_clock::now() - pending_since_ > kLongestPick) {
    throw Error("the grammar is too slow: one token took more than {} s", kLongestPick.count());
  }
  return std::nullopt;
}

}  // namespace brasa
