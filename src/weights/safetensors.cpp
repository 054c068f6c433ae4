#include "weights/safetensors.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/half.h"

namespace brasa {
namespace {

// A header takes about 120 bytes a tensor, so this is room for half a million.
constexpr uint64_t kMaxHeaderBytes = 64 << 20;

// PyTorch's float8_e4m3fn: no infinities, and one NaN of each sign.
struct Float8 {
  uint8_t bits;

  // As a half with the same fields it is 2⁸ times too small, even when it is subnormal.
  explicit operator float() const {
    if ((bits & 0x7F) == 0x7F) return std::numeric_limits<float>::quiet_NaN();
    return 0x1p8F * std::bit_cast<Half>(static_cast<uint16_t>((bits & 0x80) << 8 | (bits & 0x7F) << 7));
  }
};

template <class Number>
constexpr CheckpointTensor::Type type_of(std::string_view name) {
  const auto decode = [](const std::byte* data, std::span<float> values) {
    for (float& value : values) {
      Number number;
      std::memcpy(&number, data, sizeof number);
      data += sizeof number;
      value = static_cast<float>(number);
    }
  };
  return {.name = name, .bytes = sizeof(Number), .decode = decode};
}

constexpr CheckpointTensor::Type kTypes[] = {type_of<float>("F32"), type_of<Half>("F16"), type_of<BFloat>("BF16"),
                                             type_of<Float8>("F8_E4M3")};

const CheckpointTensor::Type* type_named(const std::string& name) {
  const auto* type = std::ranges::find(kTypes, name, &CheckpointTensor::Type::name);
  if (type == std::end(kTypes))
    throw Error("its type is {}, and only F32, F16, BF16 and F8_E4M3 can be converted", name);
  return type;
}

std::vector<int64_t> read_sizes(const nlohmann::json& entry, const char* key) {
  const auto is_size = [](const nlohmann::json& value) {
    return value.is_number_unsigned() && value.get<uint64_t>() <= INT64_MAX;
  };
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() || !std::ranges::all_of(*list, is_size)) {
    throw Error("its {} is not a list of sizes", key);
  }
  return list->get<std::vector<int64_t>>();
}

CheckpointTensor read_tensor(const std::string& name, const nlohmann::json& entry, std::span<const std::byte> data) {
  const auto type = entry.find("dtype");
  if (type == entry.end() || !type->is_string()) throw Error("it has no dtype");
  CheckpointTensor tensor{
      .name = name, .type = type_named(type->get<std::string>()), .shape = read_sizes(entry, "shape")};
  if (tensor.shape.empty()) tensor.shape = {1};
  std::ranges::reverse(tensor.shape);

  const std::vector<int64_t> offsets = read_sizes(entry, "data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1]) throw Error("its data_offsets are not a range");
  if (offsets[1] > data.size())
    throw Error("it ends {} bytes after the file, which is cut off", offsets[1] - data.size());
  tensor.data = data.subspan(offsets[0], offsets[1] - offsets[0]);

  int64_t bytes = tensor.type->bytes;
  const auto overflows = [&bytes](int64_t size) { return __builtin_mul_overflow(bytes, size, &bytes); };
  if (std::ranges::any_of(tensor.shape, overflows) || bytes != tensor.data.size()) {
    throw Error("its shape does not match its {} bytes", tensor.data.size());
  }
  return tensor;
}

// The file is the header's length in 8 bytes, the header in JSON, and the data.
std::vector<CheckpointTensor> read_tensors(std::span<const std::byte> file) {
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  if (text.starts_with("version https://git-lfs")) {
    throw Error("this is a git-lfs pointer in place of the weights; `git lfs pull` fetches them");
  }
  uint64_t header_bytes = 0;
  if (file.size() < sizeof header_bytes) throw Error("the file is cut off");
  std::memcpy(&header_bytes, file.data(), sizeof header_bytes);
  if (header_bytes > kMaxHeaderBytes) {
    throw Error("not a safetensors file, or its header is over {} MiB", kMaxHeaderBytes >> 20);
  }
  if (header_bytes > file.size() - sizeof header_bytes) throw Error("the file is cut off inside its header");
  const auto header = nlohmann::json::parse(text.substr(sizeof header_bytes, header_bytes), nullptr, false);
  if (!header.is_object()) throw Error("the header is not a JSON object");

  std::vector<CheckpointTensor> tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    try {
      tensors.push_back(read_tensor(name, entry, file.subspan(sizeof header_bytes + header_bytes)));
    } catch (const Error& error) {
      throw Error("tensor {}: {}", name, error.what());
    }
  }
  std::ranges::sort(tensors, {},
                    [](const CheckpointTensor& tensor) { return std::pair(tensor.data.data(), tensor.data.size()); });
  const auto overlap =
      std::ranges::adjacent_find(tensors, [](const CheckpointTensor& first, const CheckpointTensor& second) {
        return first.data.data() + first.data.size() > second.data.data();
      });
  if (overlap != tensors.end()) throw Error("tensors {} and {} overlap", overlap[0].name, overlap[1].name);
  return tensors;
}

}  // namespace

SafetensorsFile::SafetensorsFile(const std::filesystem::path& path) : mapping_(Mapping::of_file(path)) {
  try {
    tensors_ = read_tensors(mapping_.bytes());
  } catch (const Error& error) {
    throw Error("{}: {}", path.string(), error.what());
  }
}

}  // namespace brasa
