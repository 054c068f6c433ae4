#include "weights/gguf.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <csignal>
#include <fstream>
#include <random>
#include <thread>

#include "support/temporary_folder.h"
#include "weights/gguf_writer.h"

namespace brasa {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

template <class Function>
std::string error_of(const Function& function) {
  try {
    function();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

template <class... Numbers>
std::string bytes_of(Numbers... numbers) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&numbers), sizeof(numbers)), ...);
  return bytes;
}

std::string text(const std::string& value) { return bytes_of(uint64_t{value.size()}) + value; }

std::string tensor_entry(const std::string& name, int64_t columns, int64_t rows, uint32_t type, uint64_t offset) {
  return text(name) + bytes_of(2, columns, rows, type, offset);
}

// A file spelled out from the format's definition, without our writer.
std::string file_of(const std::vector<std::string>& keys, const std::vector<std::string>& tensors, size_t data = 0) {
  std::string bytes = "GGUF" + bytes_of(3, uint64_t{tensors.size()}, uint64_t{keys.size()});
  for (const std::string& key : keys) bytes += key;
  for (const std::string& tensor : tensors) bytes += tensor;
  return bytes + std::string(-bytes.size() % 32 + data, '\0');
}

std::string sample_file() {
  return file_of({text("name") + bytes_of(8) + text("tiny"), text("layers") + bytes_of(4, 2),
                  text("tokens") + bytes_of(9, 8, uint64_t{2}) + text("a") + text("bc"),
                  text("scores") + bytes_of(9, 6, uint64_t{2}, 0.5F, 1.5F)},
                 {tensor_entry("norm", 8, 1, 0, 0), tensor_entry("matrix", 32, 2, 8, 32)}, 32 + 68);
}

class GgufTest : public testing::Test {
 protected:
  GgufFile open(const std::string& bytes) const {
    std::filesystem::remove(path);
    std::ofstream(path, std::ios::binary) << bytes;
    return GgufFile(path);
  }
  std::string refusal(const std::string& bytes) const {
    return error_of([&] { open(bytes); });
  }
  auto files_in_folder() const { return std::ranges::distance(std::filesystem::directory_iterator(folder.path())); }

  TemporaryFolder folder;
  std::filesystem::path path = folder.path() / "model.gguf";
  std::vector<float> values = std::vector<float>(4096, 1.5F);
  std::vector<Tensor> tensors = {{"vector", WeightType::kF32, {4096}, std::as_bytes(std::span(values))}};
};

TEST(Metadata, ConvertsIntegersThatFit) {
  Metadata metadata;
  metadata.set("small", uint8_t{200});
  metadata.set("list", std::vector<int16_t>{-1, 2});
  EXPECT_EQ(metadata.get<int64_t>("small"), 200);
  EXPECT_EQ(metadata.get<float>("small"), 200);
  EXPECT_THAT(metadata.get<std::vector<int32_t>>("list"), ElementsAre(-1, 2));
  EXPECT_EQ(metadata.get<int32_t>("absent", 7), 7);
  EXPECT_TRUE(metadata.is_array("list"));
  EXPECT_FALSE(metadata.is_array("small"));
}

TEST(Metadata, ErrorsNameTheKey) {
  Metadata metadata;
  metadata.set("huge", UINT64_MAX);
  metadata.set("list", std::vector<int16_t>{-1, 2});
  metadata.set("ratio", 0.5F);
  metadata.set("name", "text");
  EXPECT_THAT(error_of([&] { metadata.get<bool>("absent"); }), HasSubstr("absent is missing"));
  EXPECT_THAT(error_of([&] { metadata.get<int64_t>("huge"); }), HasSubstr("huge holds 18446744073709551615, which"));
  EXPECT_THAT(error_of([&] { metadata.get<std::vector<uint32_t>>("list"); }), HasSubstr("list holds -1, which"));
  EXPECT_THAT(error_of([&] { metadata.get<int32_t>("list"); }), HasSubstr("list holds an array"));
  EXPECT_THAT(error_of([&] { metadata.get<int32_t>("ratio", 1); }), HasSubstr("ratio holds a float, not an integer"));
  EXPECT_THAT(error_of([&] { metadata.get<float>("name"); }), HasSubstr("name holds a string, not a float"));
  EXPECT_THAT(error_of([&] { metadata.get<std::vector<float>>("ratio"); }), HasSubstr("ratio holds a single value"));
}

TEST(Metadata, StoresEachTypeUnderItsOwnId) {
  const auto encoded = [](const auto& value) {
    Metadata metadata;
    metadata.set("k", value);
    return metadata.encode().substr(text("k").size());
  };
  EXPECT_EQ(encoded(uint8_t{9}), bytes_of(0, uint8_t{9}));
  EXPECT_EQ(encoded(int8_t{9}), bytes_of(1, int8_t{9}));
  EXPECT_EQ(encoded(uint16_t{9}), bytes_of(2, uint16_t{9}));
  EXPECT_EQ(encoded(int16_t{9}), bytes_of(3, int16_t{9}));
  EXPECT_EQ(encoded(9U), bytes_of(4, 9U));
  EXPECT_EQ(encoded(9), bytes_of(5, 9));
  EXPECT_EQ(encoded(9.0F), bytes_of(6, 9.0F));
  EXPECT_EQ(encoded(true), bytes_of(7, true));
  EXPECT_EQ(encoded("nine"), bytes_of(8) + text("nine"));
  EXPECT_EQ(encoded(std::vector<bool>{true, false}), bytes_of(9, 7, uint64_t{2}, true, false));
  EXPECT_EQ(encoded(std::vector<std::string>{"x"}), bytes_of(9, 8, uint64_t{1}) + text("x"));
  EXPECT_EQ(encoded(uint64_t{9}), bytes_of(10, uint64_t{9}));
  EXPECT_EQ(encoded(int64_t{9}), bytes_of(11, int64_t{9}));
  EXPECT_EQ(encoded(9.0), bytes_of(12, 9.0));
}

TEST_F(GgufTest, ReadsTensorsAndMetadata) {
  const GgufFile file = open(sample_file());
  EXPECT_EQ(file.metadata().get<std::string>("name"), "tiny");
  EXPECT_THAT(file.metadata().get<std::vector<float>>("scores"), ElementsAre(0.5F, 1.5F));
  const Tensor& matrix = file.tensor("matrix");
  EXPECT_EQ(matrix.type, WeightType::kQ8_0);
  EXPECT_THAT(matrix.shape, ElementsAre(32, 2));
  EXPECT_EQ(matrix.data.data(), file.bytes().last(68).data());
  EXPECT_EQ(matrix.data.size(), 68);
  EXPECT_EQ(file.find_tensor("absent"), nullptr);
  EXPECT_THAT(error_of([&] { file.tensor("absent"); }), HasSubstr("absent is missing"));
}

TEST_F(GgufTest, MetadataOutlivesItsFile) {
  const Metadata metadata = open(sample_file()).metadata();
  EXPECT_THAT(metadata.get<std::vector<std::string_view>>("tokens"), ElementsAre("a", "bc"));
}

TEST_F(GgufTest, RefusesBadFilesByCause) {
  EXPECT_THAT(error_of([&] { GgufFile{path}; }), HasSubstr("model.gguf: No such file"));
  const std::string flag = text("flag") + bytes_of(7, true);
  const std::pair<std::string, const char*> cases[] = {
      {"", "the file is empty"},
      {"<!DOCTYPE html>", "not a GGUF file"},
      {"GGUF" + bytes_of(4), "version 4 is not supported"},
      {"GGUF" + bytes_of(3 << 24), "big-endian"},
      {"GGUF" + bytes_of(3, UINT64_MAX, uint64_t{0}), "claims 18446744073709551615 tensors"},
      {"GGUF" + bytes_of(3, uint64_t{0}, uint64_t{1} << 40), "claims 1099511627776 metadata keys"},
      {file_of({bytes_of(UINT64_MAX)}, {}), "a name of 18446744073709551615 bytes"},
      {file_of({text("two\nlines") + bytes_of(7, true)}, {}), "control character"},
      {file_of({flag, flag}, {}), "key flag appears twice"},
      {file_of({text("k") + bytes_of(13)}, {}), "key k has the unknown type 13"},
      {file_of({text("k") + bytes_of(8, UINT64_MAX)}, {}), "cut off inside its header"},
      {file_of({text("k") + bytes_of(9, 10, uint64_t{1} << 61)}, {}), "key k has 2305843009213693952 elements"},
      {file_of({text("k") + bytes_of(9, 9, uint64_t{1})}, {}), "key k holds nested arrays"},
      {file_of({text("split.count") + bytes_of(2, uint16_t{3})}, {}), "this is one of 3 parts, which must be named"},
      {file_of({text("general.alignment") + bytes_of(4, 0)}, {}), "general.alignment is 0"},
      {file_of({text("general.alignment") + bytes_of(4, 24)}, {}), "general.alignment is 24"},
      {file_of({}, {text("t") + bytes_of(UINT32_MAX)}), "tensor t has 4294967295 dimensions"},
      {file_of({}, {tensor_entry("t", 0, 1, 0, 0)}), "tensor t has a dimension of 0"},
      {file_of({}, {tensor_entry("t", int64_t{1} << 32, int64_t{1} << 32, 0, 0)}), "tensor t has more than"},
      {file_of({}, {tensor_entry("t", 16, 2, 8, 0)}, 64), "Q8_0 needs a multiple of 32"},
      {file_of({}, {tensor_entry("t", 256, 1, 15, 0)}), "tensor t has the unsupported type Q8_K;"},
      {file_of({}, {tensor_entry("t", 256, 1, 26, 0)}), "tensor t has the unsupported type I32;"},
      {file_of({}, {tensor_entry("t", 256, 1, 139, 0)}), "type IQ4_K of ik_llama.cpp;"},
      {file_of({}, {tensor_entry("t", 256, 1, 202, 0)}), "type 202 of ik_llama.cpp;"},
      {file_of({}, {tensor_entry("t", 256, 1, 77, 0)}), "type 77;"},
      {file_of({}, {tensor_entry("t", 8, 1, 0, 4)}, 64), "invalid offset 4"},
      {file_of({}, {tensor_entry("t", 8, 1, 0, UINT64_MAX - 31)}, 64), "invalid offset"},
      {file_of({}, {tensor_entry("a", 8, 2, 0, 0), tensor_entry("b", 8, 1, 0, 32)}, 64), "tensor b overlaps"},
      {file_of({}, {tensor_entry("a", 8, 1, 0, 0), tensor_entry("a", 8, 1, 0, 32)}, 64), "tensor a appears twice"},
  };
  for (const auto& [bytes, cause] : cases) {
    EXPECT_THAT(refusal(bytes), testing::AllOf(testing::StartsWith(path.string()), HasSubstr(cause)));
  }
}

TEST_F(GgufTest, RefusesEveryTruncation) {
  const std::string whole = sample_file();
  for (size_t size = 4; size < whole.size(); ++size) {
    const size_t missing = whole.size() - size;
    const std::string cause = missing <= 100 ? std::format("cut off: {} of its", missing) : "cut off";
    ASSERT_THAT(refusal(whole.substr(0, size)), HasSubstr(cause)) << size;
  }
}

TEST_F(GgufTest, CorruptFilesAreRefusedOrSafeToUse) {
  std::mt19937 random(1);
  int accepted = 0;
  int refused = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string bytes = sample_file();
    for (int flips = 1 + round % 3; flips > 0; --flips) {
      bytes[random() % (bytes.size() - 100)] ^= round % 2 == 0 ? 1 << (random() % 8) : random();
    }
    try {
      const GgufFile file = open(bytes);
      for (const Tensor& tensor : file.tensors()) {
        ASSERT_LE(tensor.data.end(), file.bytes().end());
        ASSERT_EQ(format_of(tensor.type).bytes(tensor.to_floats().size()), tensor.data.size());
      }
      file.metadata().find<std::vector<std::string>>("tokens");
      file.metadata().find<std::vector<float>>("scores");
      ++accepted;
    } catch (const Error& error) {
      ASSERT_THAT(error.what(), testing::Not(HasSubstr("\n")));
      ++refused;
    }
  }
  EXPECT_GT(accepted, 100);
  EXPECT_GT(refused, 100);
}

TEST_F(GgufTest, AnUnfinishedWriterLeavesTheOldFile) {
  open(sample_file());
  {
    GgufWriter writer(path, {}, tensors);
    writer.write(0, 0, tensors[0].data.first(8));
    EXPECT_THAT(error_of([&] { writer.write(0, 8, tensors[0].data); }), HasSubstr("more than its 16384 bytes"));
    EXPECT_THAT(error_of([&] { writer.commit(); }), HasSubstr("16376 bytes of tensor data were never written"));
  }
  EXPECT_EQ(GgufFile(path).tensors().size(), 2);
  EXPECT_EQ(files_in_folder(), 1);
}

TEST_F(GgufTest, WriterChecksTheDestinationFirst) {
  EXPECT_THAT(error_of([&] { write_gguf(folder.path(), {}, tensors); }), HasSubstr("it is not a file"));
  EXPECT_THAT(error_of([&] { write_gguf(path / "below", {}, tensors); }), HasSubstr("below: No such file"));
  EXPECT_THAT(error_of([&] { AtomicFile(path, uint64_t{1} << 60); }), HasSubstr("not enough disk space"));
  EXPECT_EQ(files_in_folder(), 0);
}

// A limit on file size makes writes fail part way, as a disk that fills up does.
TEST_F(GgufTest, WriterReportsAFailedWrite) {
  {
    GgufWriter writer(path, {}, tensors);
    rlimit usual = {};
    getrlimit(RLIMIT_FSIZE, &usual);
    const rlimit small = {.rlim_cur = 1000, .rlim_max = usual.rlim_max};
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &small);
    const std::string error = error_of([&] { writer.write(0, 0, tensors[0].data); });
    setrlimit(RLIMIT_FSIZE, &usual);
    std::signal(SIGXFSZ, handler);
    EXPECT_EQ(error, "cannot write " + path.string() + ": File too large");
  }
  EXPECT_EQ(files_in_folder(), 0);
}

TEST_F(GgufTest, WritersOfOnePathTakeTurnsAndClearLeftovers) {
  std::ofstream(path.string() + ".partial") << std::string(100'000, 'x');
  {
    std::vector<std::jthread> writers(4);
    for (std::jthread& writer : writers) writer = std::jthread([&] { write_gguf(path, {}, tensors); });
  }
  EXPECT_EQ(GgufFile(path).tensor("vector").to_floats(), values);
  EXPECT_EQ(std::filesystem::file_size(path), 64 + 16384);
  EXPECT_EQ(files_in_folder(), 1);
}

}  // namespace
}  // namespace brasa
