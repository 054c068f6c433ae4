// Lets the Python tests compare the weights layer with the gguf package.
//   weights_driver quantize SOURCE TARGET RECIPE   requantizes a GGUF file
//   weights_driver convert SOURCE TARGET FORMAT    stores every tensor in one format

#include <algorithm>
#include <cstdio>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "weights/gguf.h"
#include "weights/gguf_writer.h"
#include "weights/quantize.h"

namespace brasa {
namespace {

void convert(const GgufFile& source, const char* path, std::string_view format_name) {
  const auto format = std::ranges::find(weight_formats(), format_name, &WeightFormat::name);
  if (format == weight_formats().end()) throw Error("unknown format {}", format_name);
  std::vector<Tensor> targets(source.tensors().begin(), source.tensors().end());
  for (Tensor& target : targets) target.type = format->type;
  GgufWriter writer(path, source.metadata(), targets);
  for (size_t index = 0; index < targets.size(); ++index) {
    const std::vector<float> values = source.tensors()[index].to_floats();
    std::vector<std::byte> blocks(format->bytes(values.size()));
    format->quantize(values, blocks.data());
    writer.write(index, 0, blocks);
  }
  writer.commit();
}

}  // namespace
}  // namespace brasa

int main(int count, char** arguments) try {
  if (count != 5) throw brasa::Error("usage: weights_driver quantize|convert SOURCE TARGET TYPE");
  const brasa::GgufFile source(arguments[2]);
  if (arguments[1] == std::string_view("quantize")) {
    brasa::quantize(arguments[3], source, brasa::recipe_named(arguments[4]), {.threads = 2});
  } else {
    brasa::convert(source, arguments[3], arguments[4]);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
