#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/flags.h"

namespace brasa {

// `brasa`, or one of its subcommands. Its flags write into the command itself.
class Command {
 public:
  virtual ~Command() = default;

  virtual std::string_view usage() const = 0;
  virtual std::vector<FlagGroup> flags() = 0;
  virtual size_t most_operands() const { return 0; }
  virtual void run(std::span<const std::string> operands) = 0;
};

std::unique_ptr<Command> make_serve_command();
std::unique_ptr<Command> make_quantize_command();
std::unique_ptr<Command> make_bench_command();
std::unique_ptr<Command> make_perplexity_command();
std::unique_ptr<Command> make_inspect_command();
std::unique_ptr<Command> make_check_command();
std::unique_ptr<Command> make_cache_command();

}  // namespace brasa
