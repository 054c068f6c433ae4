#include "cache/slot_file.h"

#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "base/arithmetic.h"
#include "base/error.h"

namespace brasa {
namespace {

namespace fs = std::filesystem;

static_assert(std::has_unique_object_representations_v<SlotHeader>, "padding would be written and summed");

constexpr SlotHeader kBlankHeader;
constexpr std::string_view kMagic(kBlankHeader.magic.data(), kBlankHeader.magic.size());
constexpr std::string_view kLlamaMagic = "qsgg";

int page_count(const SlotHeader& header) { return divide_up(header.tokens, kPageTokens); }

uint64_t page_offset(const SlotHeader& header, int index) {
  return sizeof header + header.tokens * sizeof(Token) + index * header.shape.page_bytes;
}

uint64_t state_offset(const SlotHeader& header, int index) {
  return page_offset(header, page_count(header)) + index * header.shape.state_bytes;
}

uint64_t extended(uint64_t checksum, std::span<const std::byte> bytes) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), checksum);
}

// The header is summed last, because it is written last.
uint64_t finished(uint64_t checksum, SlotHeader header) {
  header.checksum = 0;
  return extended(checksum, std::as_bytes(std::span(&header, 1)));
}

}  // namespace

bool may_save_slot_to(const fs::path& path) {
  std::error_code absent;
  const fs::file_status status = fs::status(path, absent);
  if (!exists(status)) return true;
  if (!is_regular_file(status)) return false;
  std::string start(kMagic.size(), '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start == kMagic || start.starts_with(kLlamaMagic) || fs::is_empty(path);
}

SlotFileWriter::SlotFileWriter(const fs::path& path, const SlotShape& shape, const SlotContents& contents)
    : header_{.tokens = static_cast<int32_t>(contents.tokens.size()),
              .prompt_tokens = contents.prompt_tokens,
              .shape = shape},
      file_(path, state_offset(header_, 0), fs::perms::owner_read | fs::perms::owner_write) {
  append(std::as_bytes(std::span(contents.tokens)));
}

void SlotFileWriter::append(std::span<const std::byte> bytes) {
  file_.write(size_, bytes);
  size_ += bytes.size();
  checksum_ = extended(checksum_, bytes);
}

void SlotFileWriter::add_page(std::span<const std::byte> bytes) {
  append(bytes);
  ++pages_;
}

void SlotFileWriter::add_state(int position, std::span<const std::byte> bytes) {
  header_.state_positions.at(header_.states++) = position;
  append(bytes);
}

uint64_t SlotFileWriter::commit() {
  header_.checksum = finished(checksum_, header_);
  file_.write(0, std::as_bytes(std::span(&header_, 1)));
  file_.commit();
  return size_;
}

SlotFile::SlotFile(const fs::path& path, const PrefixKey& owner) : mapping_(Mapping::of_file(path)) {
  const std::string_view text(mapping_.data<char>(), size());
  if (text.starts_with(kLlamaMagic)) throw Error("the file is llama-server's, whose cache has another layout");
  if (!text.starts_with(kMagic) || size() < sizeof header_) throw Error("the file is not a saved slot");
  std::memcpy(&header_, text.data(), sizeof header_);
  if (header_.version != SlotHeader::kVersion) {
    throw Error("the file has format version {}, and this Brasa reads {}", header_.version, SlotHeader::kVersion);
  }
  if (header_.shape.owner != owner) throw Error("the file was saved with another vocabulary or API key");
  if (!is_intact()) throw Error("the file is damaged or cut off");
}

bool SlotFile::is_intact() const {
  const SlotHeader& header = header_;
  if (std::max(header.shape.page_bytes, header.shape.state_bytes) > UINT32_MAX) return false;  // or offsets overflow
  if (header.tokens < 0 || header.tokens > size() / sizeof(Token) || header.tokens > INT32_MAX - kPageTokens ||
      header.prompt_tokens < std::min(header.tokens, 1) || header.prompt_tokens > header.tokens || header.states < 0 ||
      header.states > SlotHeader::kMostStates || state_offset(header, header.states) != size()) {
    return false;
  }
  int previous = 0;
  for (const int position : state_positions()) {
    if (position <= std::exchange(previous, position)) return false;
  }
  if (previous != (header.shape.state_bytes > 0 ? header.tokens : 0)) return false;

  uint64_t checksum = extended(0, mapping_.bytes().subspan(sizeof header, header.tokens * sizeof(Token)));
  for (int index = 0; index < page_count(header); ++index) checksum = extended(checksum, page(index));
  for (int index = 0; index < header.states; ++index) checksum = extended(checksum, state(index));
  return finished(checksum, header) == header.checksum;
}

SlotContents SlotFile::contents() const {
  const auto* tokens = reinterpret_cast<const Token*>(mapping_.data() + sizeof header_);
  return {.tokens = {tokens, tokens + header_.tokens}, .prompt_tokens = header_.prompt_tokens};
}

std::span<const std::byte> SlotFile::page(int index) const {
  return mapping_.bytes().subspan(page_offset(header_, index), header_.shape.page_bytes);
}

std::span<const std::byte> SlotFile::state(int index) const {
  return mapping_.bytes().subspan(state_offset(header_, index), header_.shape.state_bytes);
}

}  // namespace brasa
