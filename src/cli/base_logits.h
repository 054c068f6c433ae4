#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "base/atomic_file.h"
#include "base/memory.h"
#include "base/token.h"

// One run's predictions, saved for other runs to be compared with. The file is llama-perplexity's, so either program
// reads what the other wrote.
namespace brasa {

// A text cut into chunks, each of which is read from an empty context. The tokens after a chunk's middle are scored.
struct ChunkedText {
  int context = 0;
  std::vector<Token> tokens;  // whole chunks

  int chunks() const { return static_cast<int>(tokens.size() / context); }
  int first_output() const { return context / 2; }  // the first position whose prediction is scored
  int outputs_in_chunk() const { return context - 1 - first_output(); }
};

inline constexpr int kShortestChunk = 4;

// Log-probabilities, in 16 bits each. Code 0 stands for `floor` or less.
struct SavedPrediction {
  float step;
  float floor;
  std::span<const uint16_t> codes;  // by token

  float operator[](size_t token) const { return floor + step * codes[token]; }
};

// Outputs are counted through all chunks. Errors name the path.
class BaseLogits {
 public:
  BaseLogits(const std::filesystem::path& path, int vocabulary_size);

  const ChunkedText& text() const { return text_; }
  SavedPrediction prediction(size_t output) const;

 private:
  Mapping file_;
  int vocabulary_size_;
  ChunkedText text_;
};

class BaseLogitsWriter {
 public:
  BaseLogitsWriter(const std::filesystem::path& path, const ChunkedText& text, int vocabulary_size);

  void append(std::span<const float> log_probabilities);
  void commit() { file_.commit(); }

 private:
  void append_bytes(std::span<const std::byte> bytes);

  AtomicFile file_;
  uint64_t written_ = 0;
  std::vector<uint16_t> codes_;
};

}  // namespace brasa
