#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "base/atomic_file.h"
#include "cache/store.h"

// One conversation's pages and states in a file of the user's. In the machine's byte order it holds a header, the
// tokens, their pages in order, and the states that the header lists. One checksum covers all of it.
namespace brasa {

// A conversation, as far as it was computed.
struct SlotContents {
  std::vector<Token> tokens;
  int prompt_tokens = 0;  // the rest were generated
};

// What a file was written for. Its tokens serve the same owner for ever, but its pages and states only the same root.
struct SlotShape {
  PrefixKey owner;  // of the vocabulary and the API key
  PrefixKey root;
  uint64_t page_bytes = 0;
  uint64_t state_bytes = 0;

  bool operator==(const SlotShape&) const = default;
};

struct SlotHeader {
  static constexpr uint32_t kVersion = 1;
  static constexpr int kMostStates = 8;

  std::array<char, 8> magic = {'B', 'R', 'A', 'S', 'A', 'S', 'L', 'T'};
  uint32_t version = kVersion;
  int32_t tokens = 0;
  int32_t prompt_tokens = 0;
  int32_t states = 0;
  std::array<int32_t, kMostStates> state_positions{};
  SlotShape shape;
  uint64_t checksum = 0;
};

// Whether saving to this path destroys nothing but an earlier save, of Brasa's or llama-server's.
bool may_save_slot_to(const std::filesystem::path& path);

// The file appears whole or not at all, and only its owner can read it.
class SlotFileWriter {
 public:
  SlotFileWriter(const std::filesystem::path& path, const SlotShape& shape, const SlotContents& contents);

  int pages() const { return pages_; }
  void add_page(std::span<const std::byte> bytes);
  // After all the pages, by ascending position.
  void add_state(int position, std::span<const std::byte> bytes);
  // Returns the file's size.
  uint64_t commit();

 private:
  void append(std::span<const std::byte> bytes);

  SlotHeader header_;
  AtomicFile file_;
  uint64_t size_ = sizeof(SlotHeader);
  uint64_t checksum_ = 0;
  int pages_ = 0;
};

class SlotFile {
 public:
  // Reads and checks the whole file. Throws an Error that says what is wrong with it.
  SlotFile(const std::filesystem::path& path, const PrefixKey& owner);

  const SlotShape& shape() const { return header_.shape; }
  uint64_t size() const { return mapping_.bytes().size(); }
  SlotContents contents() const;
  std::span<const std::byte> page(int index) const;
  // Ascending.
  std::span<const int32_t> state_positions() const { return std::span(header_.state_positions).first(header_.states); }
  std::span<const std::byte> state(int index) const;

 private:
  bool is_intact() const;

  Mapping mapping_;
  SlotHeader header_;
};

}  // namespace brasa
