#include "weights/gguf_encoding.h"

#include <algorithm>
#include <format>
#include <utility>

#include "base/error.h"

namespace brasa {
namespace {

constexpr size_t kMaxNameBytes = 1024;
constexpr size_t kMaxRank = 4;
constexpr int64_t kMaxTensorWeights = int64_t{1} << 40;

// Types that are not for weights, that llama.cpp has dropped, or that belong to ik_llama.cpp.
constexpr std::pair<uint32_t, std::string_view> kOtherTypes[] = {
    {9, "Q8_1"},     {15, "Q8_K"},     {24, "I8"},       {25, "I16"},      {26, "I32"},     {27, "I64"},
    {28, "F64"},     {31, "Q4_0_4_4"}, {32, "Q4_0_4_8"}, {33, "Q4_0_8_8"}, {133, "Q6_0"},   {134, "IQ1_BN"},
    {135, "IQ2_BN"}, {137, "IQ2_K"},   {138, "IQ3_K"},   {139, "IQ4_K"},   {140, "IQ5_K"},  {141, "IQ6_K"},
    {144, "IQ4_KS"}, {145, "IQ2_KS"},  {146, "IQ4_KSS"}, {151, "Q8_KV"},   {152, "IQ5_KS"}, {153, "IQ2_KT"},
    {154, "IQ3_KT"}, {155, "IQ4_KT"},  {156, "IQ3_KS"},  {157, "IQ2_KL"},  {158, "IQ1_KT"},
};
constexpr uint32_t kFirstIkType = 133;
constexpr uint32_t kLastIkType = 399;

std::string describe_type(uint32_t id) {
  const auto* other = std::ranges::find_if(kOtherTypes, [&](const auto& type) { return type.first == id; });
  const std::string name = other == std::end(kOtherTypes) ? std::to_string(id) : std::string(other->second);
  return id >= kFirstIkType && id <= kLastIkType ? name + " of ik_llama.cpp" : name;
}

}  // namespace

std::string_view GgufDecoder::read_name() {
  const auto size = read<uint64_t>();
  if (size > kMaxNameBytes) throw Error("the header holds a name of {} bytes; the limit is {}", size, kMaxNameBytes);
  const std::string_view name = read_bytes(size);
  if (std::ranges::any_of(name, [](unsigned char byte) { return byte < ' ' || byte == 0x7F; })) {
    throw Error("the header holds a name with a control character");
  }
  return name;
}

void GgufDecoder::throw_cut_off(uint64_t wanted) const {
  throw Error("the file is cut off inside its header: at least {} bytes are missing", wanted - rest_.size());
}

void check_rank(std::string_view name, size_t rank) {
  if (rank < 1 || rank > kMaxRank) throw Error("tensor {} has {} dimensions, not 1 to {}", name, rank, kMaxRank);
}

uint64_t checked_size(const Tensor& tensor) {
  check_rank(tensor.name, tensor.shape.size());
  int64_t weights = 1;
  for (const int64_t length : tensor.shape) {
    if (length < 1) throw Error("tensor {} has a dimension of {}", tensor.name, length);
    if (length > kMaxTensorWeights / weights) {
      throw Error("tensor {} has more than {} weights", tensor.name, kMaxTensorWeights);
    }
    weights *= length;
  }
  const WeightFormat& format = format_of(tensor.type);
  if (tensor.columns() % format.block_weights != 0) {
    throw Error("tensor {} has rows of {} weights, but {} needs a multiple of {}", tensor.name, tensor.columns(),
                format.name, format.block_weights);
  }
  return format.bytes(weights);
}

WeightType checked_type(std::string_view name, uint32_t id) {
  std::string supported;
  for (const WeightFormat& format : weight_formats()) {
    if (static_cast<uint32_t>(format.type) == id) return format.type;
    supported.append(supported.empty() ? "" : ", ").append(format.name);
  }
  throw Error("tensor {} has the unsupported type {}; Brasa runs {}", name, describe_type(id), supported);
}

}  // namespace brasa
