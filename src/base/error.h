#pragma once

#include <cerrno>
#include <format>
#include <stdexcept>
#include <string_view>
#include <system_error>
#include <utility>

namespace brasa {

// A failure that the user can act on. Its message is one line that names the cause.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(std::format_string<Args...> format, Args&&... args)
      : std::runtime_error(std::vformat(format.get(), std::make_format_args(args...))) {}
};

// Reports the failed system call that set errno.
[[noreturn]] inline void throw_system_error(std::string_view action) {
  throw Error("{}: {}", action, std::generic_category().message(errno));
}

}  // namespace brasa
