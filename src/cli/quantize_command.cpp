#include <iostream>

#include "base/progress.h"
#include "cli/command.h"
#include "cli/compute_options.h"
#include "cli/model_source.h"

namespace brasa {
namespace {

namespace fs = std::filesystem;

class QuantizeCommand final : public Command {
 public:
  std::string_view usage() const override {
    return "Usage: brasa quantize SOURCE OUTPUT.gguf TYPE\n"
           "       brasa quantize -hf REPO OUTPUT.gguf TYPE\n\n"
           "Writes a safetensors checkpoint folder, or a GGUF file, as a GGUF file that llama.cpp loads too.\n"
           "TYPE is F32, F16, BF16, Q8_0, Q6_K, Q5_K_M, Q5_K_S, Q5_1, Q5_0, Q4_K_M, Q4_K_S, Q4_0, IQ4_NL,\n"
           "IQ4_XS, MXFP4, MXFP4_MOE (only the experts; the rest is Q8_0), Q3_K_L, Q3_K_M or Q3_K_S.\n";
  }

  std::vector<FlagGroup> flags() override { return {source_.flags(), {"Computing", {compute_.threads_flag()}}}; }
  size_t most_operands() const override { return 3; }

  void run(std::span<const std::string> operands) override {
    if (operands.size() == 3) {
      source_.repository.clear();
      source_.path = operands.front();
    }
    if (operands.size() < 2 || source_.name().empty())
      throw Error("quantize needs SOURCE OUTPUT.gguf TYPE; see --help");
    const fs::path output = operands[operands.size() - 2];
    const Recipe& recipe = recipe_named(operands.back());
    if (const fs::path folder = fs::absolute(output).parent_path(); !fs::is_directory(folder)) {
      throw Error("cannot write {}: there is no folder {}", output.string(), folder.string());
    }
    const fs::path source = source_.fetch();
    if (std::error_code absent; fs::equivalent(source, output, absent)) {
      throw Error("{} is the source: name another file for the output", output.string());
    }
    const fs::path name = source_.repository.empty() ? fs::weakly_canonical(source) : fs::path(source_.name());
    write_quantized(source, output, name.filename().string(), recipe, compute_.threads());
    std::cout << std::format("{}: {}, {}\n", output.string(), recipe.name, format_bytes(fs::file_size(output)));
  }

 private:
  ModelSource source_;
  ComputeOptions compute_;
};

}  // namespace

std::unique_ptr<Command> make_quantize_command() { return std::make_unique<QuantizeCommand>(); }

}  // namespace brasa
