#include "weights/quantize.h"

#include <algorithm>
#include <cmath>
#include <exception>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "base/error.h"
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

// Hands pieces to threads, in the file's order, until none is left or one has failed.
class Conversion {
 public:
  Conversion(std::span<const SourceTensor> sources, std::span<const Tensor> targets, GgufWriter& writer,
             const QuantizeOptions& options)
      : sources_(sources), targets_(targets), writer_(writer), options_(options) {
    for (const Tensor& target : targets) total_ += target.rows() * target.row_bytes();
  }

  void run() {
    {
      std::vector<std::jthread> others;
      for (int thread = 1; thread < options_.threads; ++thread) others.emplace_back([this] { work(); });
      work();
    }
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  void work() {
    std::vector<float> values;
    std::vector<std::byte> blocks;
    try {
      while (const std::optional<Piece> piece = take_piece()) {
        convert(*piece, values, blocks);
        const std::scoped_lock lock(mutex_);
        done_ += piece->rows * targets_[piece->tensor].row_bytes();
        if (options_.progress) options_.progress(done_, total_);
      }
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      if (!failure_) failure_ = std::current_exception();
    }
  }

  std::optional<Piece> take_piece() {
    const std::scoped_lock lock(mutex_);
    if (failure_ || next_.tensor == targets_.size()) return std::nullopt;
    const Tensor& target = targets_[next_.tensor];
    Piece piece = next_;
    piece.rows = std::clamp<int64_t>(kPieceWeights / target.columns(), 1, target.rows() - piece.first_row);
    next_.first_row += piece.rows;
    if (next_.first_row == target.rows()) next_ = {.tensor = piece.tensor + 1};
    return piece;
  }

  void convert(const Piece& piece, std::vector<float>& values, std::vector<std::byte>& blocks) const {
    const SourceTensor& source = sources_[piece.tensor];
    const Tensor& target = targets_[piece.tensor];
    values.resize(piece.rows * target.columns());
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
    blocks.resize(size);
    format_of(target.type).quantize(values, blocks.data());
    writer_.write(piece.tensor, offset, blocks);
  }

  std::span<const SourceTensor> sources_;
  std::span<const Tensor> targets_;
  GgufWriter& writer_;
  const QuantizeOptions& options_;
  uint64_t total_ = 0;

  std::mutex mutex_;  // guards the rest
  Piece next_;
  uint64_t done_ = 0;
  std::exception_ptr failure_;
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
