#include "backends/vulkan/tuner.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <sstream>

#include "base/error.h"

namespace brasa::vulkan {

size_t Tuner::choose_index(const std::string& question, size_t count) {
  if (count == 0) throw Error("this GPU has too little shared memory for {}", question);
  if (const auto found = answers_.find(question); found != answers_.end() && found->second < count)
    return found->second;
  if (!trial_ || count == 1) return 0;
  open_[question].resize(count);
  return *trial_ < count ? *trial_ : 0;
}

size_t Tuner::trials() const {
  size_t most = 0;
  for (const auto& [question, seconds] : open_) most = std::max(most, seconds.size());
  return most;
}

void Tuner::report(const std::string& section, double seconds) {
  const auto found = open_.find(section);
  if (trial_ && found != open_.end() && *trial_ < found->second.size()) found->second[*trial_] += seconds;
}

void Tuner::settle() {
  for (const auto& [question, seconds] : open_) {
    answers_[question] = std::ranges::min_element(seconds) - seconds.begin();
    std::string times;
    for (const double time : seconds) times += std::format(" {:.1f}", 1e6 * time);
    spdlog::debug("{}: shape {}; microseconds:{}", question, answers_[question], times);
  }
  open_.clear();
  trial_.reset();
}

std::string Tuner::to_text() const {
  std::string text;
  for (const auto& [question, answer] : answers_) text += std::format("{} {}\n", answer, question);
  return text;
}

void Tuner::read_text(const std::string& text) {
  std::istringstream lines(text);
  size_t answer = 0;
  for (std::string question; std::getline(lines >> answer >> std::ws, question);) answers_[question] = answer;
}

}  // namespace brasa::vulkan
