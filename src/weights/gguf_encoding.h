#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

#include "weights/tensor.h"

// What the GGUF reader and writer share: the encoding of numbers and strings, and the rules for names and shapes.

namespace brasa {

static_assert(std::endian::native == std::endian::little, "GGUF files are used in place");

constexpr std::string_view kGgufMagic = "GGUF";
constexpr uint32_t kGgufVersion = 3;
constexpr std::string_view kGgufAlignmentKey = "general.alignment";
constexpr uint32_t kGgufDefaultAlignment = 32;

constexpr uint64_t align_up(uint64_t size, uint64_t alignment) {
  return (size + alignment - 1) / alignment * alignment;
}

// A cursor that throws rather than read past the end of its bytes.
class GgufDecoder {
 public:
  explicit GgufDecoder(std::string_view bytes) : rest_(bytes) {}

  std::string_view rest() const { return rest_; }

  std::string_view read_bytes(uint64_t count) {
    if (count > rest_.size()) throw_cut_off(count);
    const std::string_view bytes = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return bytes;
  }
  template <class Number>
  Number read() {
    Number number;
    read_bytes(sizeof(Number)).copy(reinterpret_cast<char*>(&number), sizeof(Number));
    return number;
  }
  std::string_view read_string() { return read_bytes(read<uint64_t>()); }
  // A key or a tensor's name: a short string without control characters, which is safe to put in a message.
  std::string_view read_name();

 private:
  [[noreturn]] void throw_cut_off(uint64_t wanted) const;

  std::string_view rest_;
};

template <class Number>
void append_number(std::string& bytes, Number number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof(Number));
}

inline void append_string(std::string& bytes, std::string_view text) {
  append_number<uint64_t>(bytes, text.size());
  bytes += text;
}

// Throws an Error that names the tensor unless GGUF allows it that many dimensions.
void check_rank(std::string_view name, size_t rank);

// The bytes that a tensor's type and shape call for. Throws an Error that names the tensor if they do not go together.
uint64_t checked_size(const Tensor& tensor);

// Throws an Error that names the tensor and the type unless Brasa runs the type.
WeightType checked_type(std::string_view name, uint32_t id);

}  // namespace brasa
