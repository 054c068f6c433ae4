#include "cli/base_logits.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/arithmetic.h"
#include "base/error.h"

namespace brasa {
namespace {

constexpr std::array kMagic = {'_', 'l', 'o', 'g', 'i', 't', 's', '_'};
constexpr float kSavedRange = 16;  // below the largest log-probability

// The text's tokens follow it, and then a row for each output: a Scale, and codes padded to an even number.
struct Header {
  std::array<char, 8> magic;
  int32_t context;
  int32_t vocabulary_size;
  int32_t chunks;
};
struct Scale {
  float step;
  float floor;
};

size_t row_bytes(int vocabulary_size) { return sizeof(Scale) + round_up(vocabulary_size, 2) * sizeof(uint16_t); }

size_t row_offset(const ChunkedText& text, int vocabulary_size, size_t output) {
  return sizeof(Header) + std::span(text.tokens).size_bytes() + output * row_bytes(vocabulary_size);
}

size_t file_bytes(const ChunkedText& text, int vocabulary_size) {
  return row_offset(text, vocabulary_size, static_cast<size_t>(text.chunks()) * text.outputs_in_chunk());
}

}  // namespace

BaseLogits::BaseLogits(const std::filesystem::path& path, int vocabulary_size)
    : file_(Mapping::of_file(path)), vocabulary_size_(vocabulary_size) {
  const size_t size = file_.bytes().size();
  if (size < sizeof(Header) || file_.data<Header>()->magic != kMagic) {
    throw Error("{} is not a file of logits; write one with --kl-divergence-base alone", path.string());
  }
  const Header& header = *file_.data<Header>();
  if (header.vocabulary_size != vocabulary_size) {
    throw Error("{} is for a vocabulary of {} tokens, but this model has {}", path.string(), header.vocabulary_size,
                vocabulary_size);
  }
  const auto require = [&](bool is_sound) {
    if (!is_sound) throw Error("{} is damaged or incomplete", path.string());
  };
  const int64_t count = int64_t{header.context} * header.chunks;
  require(header.context >= kShortestChunk && header.chunks > 0 && count <= (size - sizeof(Header)) / sizeof(Token));
  const auto* tokens = reinterpret_cast<const Token*>(file_.data() + sizeof(Header));
  text_ = {.context = header.context, .tokens = {tokens, tokens + count}};
  require(size == file_bytes(text_, vocabulary_size));
  require(std::ranges::all_of(text_.tokens, [&](Token token) { return token >= 0 && token < vocabulary_size; }));
}

SavedPrediction BaseLogits::prediction(size_t output) const {
  const auto* scale = reinterpret_cast<const Scale*>(file_.data() + row_offset(text_, vocabulary_size_, output));
  return {.step = scale->step,
          .floor = scale->floor,
          .codes = std::span(reinterpret_cast<const uint16_t*>(scale + 1), vocabulary_size_)};
}

BaseLogitsWriter::BaseLogitsWriter(const std::filesystem::path& path, const ChunkedText& text, int vocabulary_size)
    : file_(path, file_bytes(text, vocabulary_size)), codes_(round_up(vocabulary_size, 2)) {
  const Header header = {
      .magic = kMagic, .context = text.context, .vocabulary_size = vocabulary_size, .chunks = text.chunks()};
  append_bytes(std::as_bytes(std::span(&header, 1)));
  append_bytes(std::as_bytes(std::span(text.tokens)));
}

void BaseLogitsWriter::append(std::span<const float> log_probabilities) {
  const auto [least, most] = std::ranges::minmax(log_probabilities);
  const float floor = std::max(least, most - kSavedRange);
  const Scale scale = {.step = (most - floor) / UINT16_MAX, .floor = floor};
  std::ranges::transform(log_probabilities, codes_.begin(), [&](float value) {
    return static_cast<uint16_t>(value > floor ? std::lrint((value - floor) / scale.step) : 0);
  });
  append_bytes(std::as_bytes(std::span(&scale, 1)));
  append_bytes(std::as_bytes(std::span(codes_)));
}

void BaseLogitsWriter::append_bytes(std::span<const std::byte> bytes) {
  file_.write(written_, bytes);
  written_ += bytes.size();
}

}  // namespace brasa
