#include "weights/gguf_writer.h"

#include <set>
#include <string>

#include "base/error.h"
#include "weights/gguf_encoding.h"

namespace brasa {

struct GgufWriter::Layout {
  std::string header;
  std::vector<Extent> extents;
  uint64_t file_size = 0;

  // llama.cpp requires that tensors follow each other in the table's order, each padded to the alignment.
  Layout(Metadata metadata, std::span<const Tensor> tensors) : header(kGgufMagic) {
    metadata.erase(kGgufAlignmentKey);
    append_number(header, kGgufVersion);
    append_number<uint64_t>(header, tensors.size());
    append_number<uint64_t>(header, metadata.size());
    header += metadata.encode();

    std::set<std::string_view> names;
    uint64_t data_size = 0;
    for (const Tensor& tensor : tensors) {
      if (!names.insert(tensor.name).second) throw Error("tensor {} appears twice", tensor.name);
      append_string(header, tensor.name);
      append_number<uint32_t>(header, tensor.shape.size());
      for (const int64_t length : tensor.shape) append_number(header, length);
      append_number(header, tensor.type);
      append_number(header, data_size);
      extents.push_back({data_size, checked_size(tensor)});
      data_size += align_up(extents.back().size, kGgufDefaultAlignment);
    }
    header.resize(align_up(header.size(), kGgufDefaultAlignment));
    for (Extent& extent : extents) extent.start += header.size();
    file_size = header.size() + data_size;
  }
};

GgufWriter::GgufWriter(const std::filesystem::path& path, const Metadata& metadata, std::span<const Tensor> tensors)
    : GgufWriter(path, Layout(metadata, tensors)) {}

GgufWriter::GgufWriter(const std::filesystem::path& path, const Layout& layout)
    : extents_(layout.extents), file_(path, layout.file_size) {
  for (const Extent& extent : extents_) unwritten_ += extent.size;
  file_.write(0, std::as_bytes(std::span(layout.header)));
}

void GgufWriter::write(size_t index, uint64_t offset, std::span<const std::byte> bytes) {
  const Extent& extent = extents_.at(index);
  if (offset + bytes.size() > extent.size)
    throw Error("tensor {} was given more than its {} bytes", index, extent.size);
  file_.write(extent.start + offset, bytes);
  unwritten_ -= bytes.size();
}

void GgufWriter::commit() {
  if (unwritten_ != 0) throw Error("{} bytes of tensor data were never written", unwritten_.load());
  file_.commit();
}

void write_gguf(const std::filesystem::path& path, const Metadata& metadata, std::span<const Tensor> tensors) {
  GgufWriter writer(path, metadata, tensors);
  for (size_t index = 0; index < tensors.size(); ++index) writer.write(index, 0, tensors[index].data);
  writer.commit();
}

}  // namespace brasa
