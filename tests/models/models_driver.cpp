// The models layer as a program, for the Python tests beside this file:
//   check CONFIG                    refuses an unsupported config.json
//   convert FOLDER GGUF RECIPE      converts a checkpoint
//   describe GGUF                   prints the model as JSON
//   reference GGUF                  reads tokens from standard input, and writes the logits of each as raw floats
//   cpu GGUF CHUNK FIRST            the same on the CPU runner, in passes of CHUNK tokens, with logits from FIRST on

#include <algorithm>
#include <iostream>
#include <iterator>
#include <numeric>
#include <string>
#include <vector>

#include "base/json.h"
#include "models/convert.h"
#include "models/model.h"
#include "ops/reference.h"
#include "runtime/model_runner.h"

namespace brasa {
namespace {

// Each operation's name, with a star if it works on the output rows alone.
struct OpName {
  const ops::Program& program;

  std::string with_rows(const std::string& name, ops::Activation activation) const {
    return program[activation].rows == ops::Rows::kOutputs ? name + "*" : name;
  }
  std::string operator()(const ops::Embed& op) const { return with_rows("embed", op.output); }
  std::string operator()(const ops::Project& op) const {
    return with_rows(std::format("project{}", op.targets.size()), op.targets.front().output);
  }
  std::string operator()(const ops::ProjectGated& op) const { return with_rows("gated", op.output); }
  std::string operator()(const ops::ProjectAdd& op) const { return with_rows("add", op.residual); }
  std::string operator()(const ops::Normalize& op) const { return with_rows("normalize", op.values); }
  std::string operator()(const ops::Experts& op) const { return with_rows("experts", op.residual); }
  std::string operator()(const ops::SelectOutputs& op) const { return with_rows("select", op.output); }
  std::string operator()(const ops::CacheKeysValues& op) const { return with_rows("cache", op.keys); }
  std::string operator()(const ops::Attend& op) const { return with_rows("attend", op.output); }
  std::string operator()(const ops::DeltaNet& op) const { return with_rows("delta", op.output); }
};

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json describe(const Model& model) {
  const Vocabulary vocabulary = model.vocabulary();
  Json description = {{"family", model.family()},
                      {"name", model.name()},
                      {"context_length", model.context_length()},
                      {"parameters", model.parameter_count()},
                      {"chat_template", or_null(model.chat_template())},
                      {"tool_use_template", or_null(model.tool_use_template())},
                      {"pre_tokenizer", vocabulary.pre_tokenizer},
                      {"tokens", vocabulary.tokens},
                      {"types", vocabulary.types},
                      {"merges", vocabulary.merges},
                      {"bos", or_null(vocabulary.bos)},
                      {"eos", or_null(vocabulary.eos)},
                      {"other_end_tokens", vocabulary.other_end_tokens},
                      {"add_bos", or_null(vocabulary.add_bos)}};
  for (const Tensor& weight : model.program().weights) description["weights"].push_back(weight.name);
  for (const ops::Op& op : model.program().ops) description["ops"].push_back(std::visit(OpName{model.program()}, op));
  return description;
}

std::vector<Token> read_tokens() { return {std::istream_iterator<Token>(std::cin), {}}; }

void write_floats(std::span<const float> values) {
  std::cout.write(reinterpret_cast<const char*>(values.data()), values.size_bytes());
}

void run_on_cpu(const ops::Program& program, std::span<const Token> tokens, int chunk, int first_output) {
  const int total = static_cast<int>(tokens.size());
  std::vector<PageId> pages(total / kPageTokens + 1);
  std::iota(pages.begin(), pages.end(), 0);
  const int states = program.delta_net.layers > 0 ? 1 : 0;
  const auto runner = make_runner(
      program,
      {.batch_tokens = chunk, .batch_outputs = chunk, .pages = static_cast<int>(pages.size()), .states = states},
      {.threads = 2, .cache_types = {.keys = CacheType::kF32, .values = CacheType::kF32}});
  for (int position = 0; position < total; position += chunk) {
    const int count = std::min(chunk, total - position);
    const Batch::Sequence sequence{.tokens = tokens.subspan(position, count),
                                   .position = position,
                                   .pages = pages,
                                   .state = states > 0 ? 0 : kNoState,
                                   .outputs = std::clamp(position + count - first_output, 0, count)};
    write_floats(runner->run({{sequence}}));
  }
}

void run(const std::vector<std::string>& arguments) {
  const std::string& command = arguments.at(0);
  const std::filesystem::path path = arguments.at(1);
  if (command == "check") {
    check_checkpoint_config(path);
  } else if (command == "convert") {
    convert_checkpoint(path, arguments.at(2), path.filename().string(), recipe_named(arguments.at(3)), {.threads = 2});
  } else if (command == "describe") {
    std::cout << describe(Model(path));
  } else if (command == "reference") {
    write_floats(ops::run_reference(Model(path).program(), read_tokens()));
  } else if (command == "cpu") {
    run_on_cpu(Model(path).program(), read_tokens(), std::stoi(arguments.at(2)), std::stoi(arguments.at(3)));
  } else {
    throw Error("unknown command {}", command);
  }
}

}  // namespace
}  // namespace brasa

// Exits with 1 for an Error, and with 2 for any other exception, which no input should cause.
int main(int argc, char** argv) {
  try {
    brasa::run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return dynamic_cast<const brasa::Error*>(&error) ? 1 : 2;
  }
}
