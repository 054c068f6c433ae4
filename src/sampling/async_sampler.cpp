#include "sampling/async_sampler.h"

#include <thread>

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

std::optional<Sample> AsyncSampler::sample(std::span<const float> logits) {
  if (!shared_->sampler.may_be_slow()) return shared_->sampler.sample(logits);
  shared_->logits.assign(logits.begin(), logits.end());
  std::packaged_task pick([shared = shared_] { return shared->sampler.sample(shared->logits); });
  pending_ = pick.get_future();
  pending_since_ = std::chrono::steady_clock::now();
  std::thread(std::move(pick)).detach();
  return poll(true);
}

std::optional<Sample> AsyncSampler::poll(bool wait) {
  if (pending_.wait_for(wait ? kPatience : 0ms) == std::future_status::ready) return pending_.get();
  if (std::chrono::steady_clock::now() - pending_since_ > kLongestPick) {
    throw Error("the grammar is too slow: one token took more than {} s", kLongestPick.count());
  }
  return std::nullopt;
}

}  // namespace brasa
