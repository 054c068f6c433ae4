#include "weights/gguf.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "weights/gguf_encoding.h"

namespace brasa {
namespace {

// Of keys, and of tensors. The largest models have about a hundred and a few thousand.
constexpr uint64_t kMaxEntries = 1 << 16;
constexpr uint64_t kMaxOffset = uint64_t{1} << 60;

// Where a tensor lies in the data section.
struct Extent {
  uint64_t offset;
  uint64_t size;
  size_t tensor;
};

void read_signature(GgufDecoder& decoder) {
  if (decoder.rest().empty()) throw Error("the file is empty");
  if (!decoder.rest().starts_with(kGgufMagic)) throw Error("not a GGUF file");
  decoder.read_bytes(kGgufMagic.size());
  const auto version = decoder.read<uint32_t>();
  if (version == kGgufVersion << 24) throw Error("big-endian GGUF files are not supported");
  if (version != kGgufVersion) throw Error("GGUF version {} is not supported, only version {}", version, kGgufVersion);
}

uint64_t read_count(GgufDecoder& decoder, std::string_view things) {
  const auto count = decoder.read<uint64_t>();
  if (count > kMaxEntries) throw Error("the header claims {} {}; the limit is {}", count, things, kMaxEntries);
  return count;
}

uint32_t alignment_of(const Metadata& metadata) {
  const auto alignment = metadata.get<uint32_t>(kGgufAlignmentKey, kGgufDefaultAlignment);
  if (alignment < 8 || !std::has_single_bit(alignment)) {
    throw Error("{} is {}, not a power of two from 8 up", kGgufAlignmentKey, alignment);
  }
  return alignment;
}

Tensor read_description(GgufDecoder& decoder) {
  Tensor tensor = {.name = std::string(decoder.read_name())};
  const auto rank = decoder.read<uint32_t>();
  check_rank(tensor.name, rank);
  tensor.shape.resize(rank);
  for (int64_t& length : tensor.shape) length = decoder.read<int64_t>();
  tensor.type = checked_type(tensor.name, decoder.read<uint32_t>());
  return tensor;
}

}  // namespace

GgufFile::GgufFile(const std::filesystem::path& path) : mapping_(std::make_shared<Mapping>(Mapping::of_file(path))) {
  try {
    parse();
  } catch (const Error& error) {
    throw Error("{}: {}", path.string(), error.what());
  }
}

void GgufFile::parse() {
  const std::span<const std::byte> file = bytes();
  GgufDecoder decoder({mapping_->data<const char>(), file.size()});
  read_signature(decoder);
  const uint64_t tensor_count = read_count(decoder, "tensors");
  metadata_ = Metadata::decode(decoder, read_count(decoder, "metadata keys"), mapping_);
  if (const auto parts = metadata_.get<int64_t>("split.count", 1); parts > 1) {
    throw Error("split GGUF files are not supported, and this is one of {} parts", parts);
  }
  const uint32_t alignment = alignment_of(metadata_);

  std::vector<Extent> extents;
  for (size_t index = 0; index < tensor_count; ++index) {
    const Tensor& tensor = tensors_.emplace_back(read_description(decoder));
    const auto offset = decoder.read<uint64_t>();
    if (offset > kMaxOffset || offset % alignment != 0) {
      throw Error("tensor {} has the invalid offset {}", tensor.name, offset);
    }
    extents.push_back({offset, checked_size(tensor), index});
  }

  std::ranges::sort(extents, {}, &Extent::offset);
  uint64_t data_size = 0;
  for (const Extent& extent : extents) {
    if (extent.offset < data_size) throw Error("tensor {} overlaps another", tensors_[extent.tensor].name);
    data_size = extent.offset + extent.size;
  }
  const uint64_t data_start = align_up(file.size() - decoder.rest().size(), alignment);
  if (const uint64_t end = data_start + data_size; data_size > 0 && end > file.size()) {
    throw Error("the file is cut off: {} of its {} bytes are missing", end - file.size(), end);
  }

  for (const Extent& extent : extents) {
    Tensor& tensor = tensors_[extent.tensor];
    tensor.data = file.subspan(data_start + extent.offset, extent.size);
    if (!tensors_by_name_.emplace(tensor.name, &tensor).second) throw Error("tensor {} appears twice", tensor.name);
  }
}

const Tensor* GgufFile::find_tensor(std::string_view name) const {
  const auto entry = tensors_by_name_.find(name);
  return entry == tensors_by_name_.end() ? nullptr : entry->second;
}

const Tensor& GgufFile::tensor(std::string_view name) const {
  const Tensor* found = find_tensor(name);
  if (found == nullptr) throw Error("the tensor {} is missing", name);
  return *found;
}

}  // namespace brasa
