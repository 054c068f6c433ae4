#pragma once

#include <algorithm>
#include <list>
#include <vector>

#include "grammar/matcher.h"

namespace brasa {

// The matchers of one generation. A token is tried before it is taken, and may pass through several values.
class MatcherPool {
 public:
  // One at the start of the grammar.
  Matcher* start(const Grammar& grammar) {
    const auto found = std::ranges::find_if(all_, [&](const Matcher& matcher) {
      return matcher.grammar() == grammar && std::ranges::count(busy_, &matcher) == 0 && &matcher != current_;
    });
    return busy_.emplace_back(found != all_.end() ? &*found : &all_.emplace_back(grammar));
  }

  // Undoes all since the last commit.
  void rewind() {
    if (current_ != nullptr) current_->rewind();
    for (Matcher* matcher : busy_) matcher->rewind();
    busy_.clear();
  }

  // Keeps the progress of the one that is still in use, if any, and frees the others.
  void commit(Matcher* current) {
    if (current != nullptr) current->commit();
    if (current_ != nullptr && current_ != current) current_->reset();
    current_ = current;
    rewind();
  }

 private:
  std::list<Matcher> all_;
  Matcher* current_ = nullptr;
  std::vector<Matcher*> busy_;  // started since the last commit
};

}  // namespace brasa
