#pragma once

#include <functional>
#include <memory>
#include <string_view>

struct pcre2_real_code_8;

namespace brasa {

// A pre-tokenizer's regular expression, compiled. Threads may share one.
class WordPattern {
 public:
  explicit WordPattern(std::string_view pattern);

  // Visits the words in order. The text must be valid UTF-8, which is not checked again.
  void split(std::string_view text, const std::function<void(std::string_view)>& visit) const;

 private:
  std::unique_ptr<pcre2_real_code_8, void (*)(pcre2_real_code_8*)> code_;
};

}  // namespace brasa
