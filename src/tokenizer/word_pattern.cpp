#include "tokenizer/word_pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <cstdint>
#include <new>
#include <string>

#include "base/error.h"

namespace brasa {
namespace {

[[noreturn]] void throw_pcre2_error(int code) {
  std::array<PCRE2_UCHAR, 128> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  throw Error("cannot split text into words: {}", reinterpret_cast<const char*>(message.data()));
}

template <class T>
std::unique_ptr<T, void (*)(T*)> owned(T* object, void (*release)(T*)) {
  if (object == nullptr) throw std::bad_alloc();
  return {object, release};
}

// The patterns were written for Oniguruma, whose \s is Unicode's White_Space. PCRE2's would also take U+180E.
std::string in_pcre2_dialect(std::string_view pattern) {
  std::string result;
  while (!pattern.empty()) {
    const bool is_space = pattern.starts_with(R"(\s)") || pattern.starts_with(R"(\S)");
    if (is_space) {
      result += pattern[1] == 's' ? R"(\p{White_Space})" : R"(\P{White_Space})";
    } else {
      result += pattern.front();
    }
    pattern.remove_prefix(is_space ? 2 : 1);
  }
  return result;
}

pcre2_code* compile(const std::string& pattern) {
  int error = 0;
  size_t error_offset = 0;
  pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                                   PCRE2_UTF | PCRE2_UCP | PCRE2_ANCHORED, &error, &error_offset, nullptr);
  if (code == nullptr) throw_pcre2_error(error);
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);  // where the system forbids it, pcre2_match interprets
  return code;
}

}  // namespace

WordPattern::WordPattern(std::string_view pattern) : code_(compile(in_pcre2_dialect(pattern)), pcre2_code_free) {}

void WordPattern::split(std::string_view text, const std::function<void(std::string_view)>& visit) const {
  const auto match = owned(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const auto context = owned(pcre2_match_context_create(nullptr), pcre2_match_context_free);
  // The patterns repeat only single characters, so they need no stack and step back over a run a few times at most.
  // That is linear, but the default limit on steps would refuse a run of some megabytes.
  pcre2_set_match_limit(context.get(), UINT32_MAX);
  const size_t* bounds = pcre2_get_ovector_pointer(match.get());
  while (!text.empty()) {
    const int status = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), 0,
                                   PCRE2_NO_UTF_CHECK, match.get(), context.get());
    if (status < 0) throw_pcre2_error(status);
    visit(text.substr(0, bounds[1]));
    text.remove_prefix(bounds[1]);
  }
}

}  // namespace brasa
