#include <iostream>

#include "base/error.h"
#include "base/progress.h"
#include "cache/disk_folder.h"
#include "cli/cache_options.h"
#include "cli/command.h"

namespace brasa {
namespace {

class CacheCommand final : public Command {
 public:
  std::string_view usage() const override {
    return "Usage: brasa cache [clear]\n\n"
           "Shows the disk cache of computed prompts, or deletes it. A running server goes on unharmed.\n";
  }

  std::vector<FlagGroup> flags() override { return {{"Cache", {options_.folder_flag()}}}; }
  size_t most_operands() const override { return 1; }

  void run(std::span<const std::string> operands) override {
    if (!operands.empty() && operands.front() != "clear")
      throw Error("unknown action '{}'; see --help", operands.front());
    const DiskFolder folder(options_.folder());
    const DiskFolder::Usage usage = folder.usage();
    if (operands.empty()) {
      std::cout << std::format("{}: {} of {}, in {} pages and {} states\n", options_.folder().string(),
                               format_bytes(usage.bytes), format_bytes(folder.limit(usage.bytes)), usage.pages,
                               usage.states);
      return;
    }
    folder.clear();
    std::filesystem::remove(options_.folder() / kTurnsFile);
    std::cout << std::format("{}: deleted {}\n", options_.folder().string(), format_bytes(usage.bytes));
  }

 private:
  CacheOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_cache_command() { return std::make_unique<CacheCommand>(); }

}  // namespace brasa
