#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace brasa::vulkan {

// Picks among a kernel's shapes by timing them, since no table could cover every card. A question is named after the
// section whose time answers it.
class Tuner {
 public:
  // The remembered answer; or in a trial, that trial's; or the first.
  template <class Shape>
  Shape choose(const std::string& question, const std::vector<Shape>& shapes) {
    return shapes[choose_index(question, shapes.size())];
  }

  // In trial n, every open question gets answer n. There are as many trials as the longest list has shapes.
  void begin_trial(size_t trial) { trial_ = trial; }
  size_t trials() const;
  void report(const std::string& section, double seconds);
  // Ends the trials, and remembers the fastest answers.
  void settle();

  const std::map<std::string, size_t>& answers() const { return answers_; }
  std::string to_text() const;
  void read_text(const std::string& text);

 private:
  size_t choose_index(const std::string& question, size_t count);

  std::map<std::string, size_t> answers_;
  std::map<std::string, std::vector<double>> open_;  // seconds for each answer
  std::optional<size_t> trial_;
};

}  // namespace brasa::vulkan
