#include "weights/quantize.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "base/parallel.h"
#include "weights/gguf_encoding.h"
#include "weights/gguf_writer.h"

namespace brasa {
namespace {

// The revision of the block layouts.
constexpr uint32_t kQuantizationVersion = 2;
// A megabyte of floats, which stays in a core's cache from reading to writing.
constexpr int64_t kPieceWeights = 1 << 18;

// Some rows of one tensor.
struct Piece {
  size_t tensor = 0;
  int64_t first_row = 0;
  int64_t rows = 0;
};

// Hands pieces to threads, in the file's order.
class Conversion {
 public:
  Conversion(std::span<const SourceTensor> sources, std::span<const Tensor> targets, GgufWriter& writer,
             const QuantizeOptions& options)
      : sources_(sources), targets_(targets), writer_(writer), options_(options) {
    for (size_t tensor = 0; tensor < targets.size(); ++tensor) {
      const Tensor& target = targets[tensor];
      total_ += target.rows() * target.row_bytes();
      const int64_t rows = std::max<int64_t>(kPieceWeights / target.columns(), 1);
      for (int64_t first = 0; first < target.rows(); first += rows) {
        pieces_.push_back({.tensor = tensor, .first_row = first, .rows = std::min(rows, target.rows() - first)});
      }
    }
  }

  void run() {
    std::mutex mutex;
    uint64_t done = 0;
    parallel_for(pieces_.size(), options_.threads, [&](size_t index) {
      const Piece& piece = pieces_[index];
      convert(piece);
      const std::scoped_lock lock(mutex);
      done += piece.rows * targets_[piece.tensor].row_bytes();
      if (options_.progress) options_.progress(done, total_);
    });
  }

 private:
  void convert(const Piece& piece) const {
    const SourceTensor& source = sources_[piece.tensor];
    const Tensor& target = targets_[piece.tensor];
    std::vector<float> values(piece.rows * target.columns());
    source.read_rows(piece.first_row, values);
    if (std::ranges::count_if(values, [](float value) { return !std::isfinite(value); }) > 0) {
      throw Error("tensor {} holds a weight that is infinite or not a number", target.name);
    }
    const size_t offset = piece.first_row * target.row_bytes();
    const size_t size = piece.rows * target.row_bytes();
    if (source.stored != nullptr && source.stored->type == target.type) {
      writer_.write(piece.tensor, offset, source.stored->data.subspan(offset, size));
      return;
    }
    std::vector<std::byte> blocks(size);
    format_of(target.type).quantize(values, blocks.data());
    writer_.write(piece.tensor, offset, blocks);
  }

  std::span<const SourceTensor> sources_;
  std::span<const Tensor> targets_;
  GgufWriter& writer_;
  const QuantizeOptions& options_;
  uint64_t total_ = 0;
  std::vector<Piece> pieces_;
};

}  // namespace

void quantize(const std::filesystem::path& path, Metadata metadata, std::span<const SourceTensor> tensors,
              const Recipe& recipe, const QuantizeOptions& options) {
  std::vector<Tensor> targets;
  for (const SourceTensor& source : tensors) {
    targets.push_back({.name = source.name, .shape = source.shape});
    checked_size(targets.back());
  }
  assign_types(recipe, metadata, targets);
  metadata.set("general.file_type", recipe.file_type);
  metadata.set("general.quantization_version", kQuantizationVersion);

  GgufWriter writer(path, metadata, targets);
  Conversion(tensors, targets, writer, options).run();
  writer.commit();
}

void quantize(const std::filesystem::path& path, const GgufFile& source, const Recipe& recipe,
              const QuantizeOptions& options) {
  std::vector<SourceTensor> tensors;
  for (const Tensor& tensor : source.tensors()) {
    const auto read_rows = [&tensor](int64_t first_row, std::span<float> values) {
      format_of(tensor.type).dequantize(&tensor.data[first_row * tensor.row_bytes()], values);
    };
    tensors.push_back({tensor.name, tensor.shape, read_rows, &tensor});
  }
  quantize(path, source.metadata(), tensors, recipe, options);
}

}  // namespace brasa
