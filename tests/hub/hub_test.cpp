#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cstdio>
#include <filesystem>
#include <memory>

#include "base/error.h"
#include "base/progress.h"
#include "hub/cache.h"
#include "hub/model.h"
#include "hub/selection.h"
#include "support/temporary_folder.h"

namespace brasa {
namespace {

using testing::FieldsAre;
using testing::HasSubstr;
using testing::MatchesRegex;
using testing::ThrowsMessage;

TEST(HubModel, ReadsNamesAndAddresses) {
  EXPECT_THAT(HubModel::parse("a/B-1.5_c"), FieldsAre("a/B-1.5_c", "", ""));
  EXPECT_THAT(HubModel::parse(" a/b:ud-q4_k_xl\r\n"), FieldsAre("a/b", "UD-Q4_K_XL", ""));
  EXPECT_THAT(HubModel::parse("a/b", "sub/x y.gguf"), FieldsAre("a/b", "", "sub/x y.gguf"));
  EXPECT_THAT(HubModel::parse("hf.co/a/b:Q8_0"), FieldsAre("a/b", "Q8_0", ""));
  for (const char* rest : {"", "/", "/tree/main", "/tree/main/Q8_0", "?library=gguf", "#usage"}) {
    EXPECT_THAT(HubModel::parse(std::string("https://HuggingFace.co/a/b") + rest), FieldsAre("a/b", "", "")) << rest;
  }
  EXPECT_THAT(HubModel::parse("https://huggingface.co/a/b/resolve/main/sub/x%20y.gguf?download=true"),
              FieldsAre("a/b", "", "sub/x y.gguf"));
}

TEST(HubModel, RefusesWhatIsNotAModel) {
  for (const char* name : {"", "gpt2", "/a/b", "a/b/c", "../b", "a/..", "a--b/c", "a/b c", "a/b:../x", "a/b?x", "a\n/b",
                           "https://example.com/a/b", "https://huggingface.co/datasets/a/b"}) {
    EXPECT_THAT([&] { HubModel::parse(name); }, ThrowsMessage<Error>(MatchesRegex("[^\n]*expected OWNER/NAME.*")))
        << name;
  }
  for (const char* file : {"../x.gguf", "/x.gguf", "a/../../x.gguf", "a//x.gguf", "x\n.gguf", "config.json"}) {
    EXPECT_THROW(HubModel::parse("a/b", file), Error) << file;
  }
  EXPECT_THROW(HubModel::parse("https://huggingface.co/a/b/blob/main/%2E%2E/x.gguf"), Error);
  EXPECT_THAT([] { HubModel::parse("hf.co/a/b/tree/v2"); }, ThrowsMessage<Error>(HasSubstr("main branch")));
}

TEST(HubModel, NoNameLeadsOutOfItsFolder) {
  const auto piece = rc::gen::element<std::string>("a", "b", "/", ".", "..", "%2E", "%2F", "-");
  const auto pieces = rc::gen::resize(6, rc::gen::container<std::vector<std::string>>(piece));
  int accepted = 0;
  EXPECT_TRUE(rc::check([&] {
    std::string address = "hf.co/a/b/blob/main/";
    for (const std::string& text : *pieces) address += text;
    HubModel model;
    try {
      model = HubModel::parse(address + "x.gguf");
    } catch (const Error&) {
      return;
    }
    ++accepted;
    const auto path = CachedRepository("/cache", model.repository).snapshot("0") / model.file;
    RC_ASSERT(path.lexically_normal().string() == "/cache/models--a--b/snapshots/0/" + model.file);
  }));
  EXPECT_GT(accepted, 20);
}

std::string choose(const std::string& quantization, const std::vector<std::string>& paths) {
  Listing listing;
  for (const std::string& path : paths) listing[path] = {};
  std::string chosen;
  for (const std::string& part : choose_gguf(HubModel::parse("a/b:" + quantization), listing)) {
    chosen += (chosen.empty() ? "" : " ") + part;
  }
  return chosen.empty() ? "checkpoint" : chosen;
}

TEST(Selection, MatchesWholeTagsInAnyCase) {
  const std::vector<std::string> paths = {"m-BF16.gguf",          "m-IQ4_K.gguf",      "m-Q4_0_4_4.gguf",
                                          "m-Q4_K_M.gguf",        "m.q5_k_s.GGUF",     "m_Q6_K.gguf",
                                          "m-UD-Q4_K_M.gguf",     "m-UD-Q4_K_XL.gguf", "Q2_K/model.gguf",
                                          "m-qat-q4_0-Q8_0.gguf", "m-I-Compact.gguf",  "m-MTP-MXFP4_MOE.gguf"};
  EXPECT_EQ(choose("q4_k_m", paths), "m-Q4_K_M.gguf");
  EXPECT_EQ(choose("UD-Q4_K_M", paths), "m-UD-Q4_K_M.gguf");
  EXPECT_EQ(choose("Q4_K_XL", paths), "m-UD-Q4_K_XL.gguf");
  EXPECT_EQ(choose("Q5_K_S", paths), "m.q5_k_s.GGUF");
  EXPECT_EQ(choose("Q6_K", paths), "m_Q6_K.gguf");
  EXPECT_EQ(choose("Q2_K", paths), "Q2_K/model.gguf");
  EXPECT_EQ(choose("Q8_0", paths), "m-qat-q4_0-Q8_0.gguf");
  EXPECT_EQ(choose("i-compact", paths), "m-I-Compact.gguf");
  EXPECT_EQ(choose("MXFP4_MOE", paths), "m-MTP-MXFP4_MOE.gguf");
  for (const char* absent : {"Q4_K", "F16", "Q4_0", "Q5_K"}) EXPECT_THROW(choose(absent, paths), Error) << absent;
}

TEST(Selection, DefaultsAsLlamaServer) {
  EXPECT_EQ(choose("", {"m-F16.gguf", "m-Q8_0.gguf", "m-Q4_K_M.gguf"}), "m-Q4_K_M.gguf");
  EXPECT_EQ(choose("", {"m-F16.gguf", "m-Q8_0.gguf"}), "m-Q8_0.gguf");
  EXPECT_EQ(choose("", {"model.gguf", "README.md"}), "model.gguf");
}

TEST(Selection, PassesOverFilesThatAreNotModels) {
  for (const char* other : {"mmproj-F16.gguf", "m-MMPROJ-F16.gguf", "mtp-m-F16.gguf", "MTP-m-F16.gguf",
                            "m-mtp-F16.gguf", "MTP/m-F16.gguf", "m-F16.imatrix.gguf", "m-F16.gguf.md5"}) {
    EXPECT_EQ(choose("F16", {other, "a-long-name-of-a-model-F16.gguf"}), "a-long-name-of-a-model-F16.gguf") << other;
    EXPECT_THAT([&] { choose("", {other}); }, ThrowsMessage<Error>(HasSubstr("neither a GGUF model nor"))) << other;
  }
}

TEST(Selection, TakesTheCheckpointWhenNoGgufFits) {
  const std::vector<std::string> paths = {"config.json", "model.safetensors", "m-F16.gguf"};
  EXPECT_EQ(choose("F16", paths), "m-F16.gguf");
  EXPECT_EQ(choose("Q4_K_M", paths), "checkpoint");
}

TEST(Selection, TakesEveryPartOfASplitFile) {
  EXPECT_EQ(choose("Q8_0", {"Q8_0/m-00001-of-00002.gguf", "Q8_0/m-00002-of-00002.gguf", "Q2_K/m-00001-of-00002.gguf"}),
            "Q8_0/m-00001-of-00002.gguf Q8_0/m-00002-of-00002.gguf");
  EXPECT_THAT([] { choose("Q8_0", {"m-Q8_0-00001-of-00003.gguf", "m-Q8_0-00003-of-00003.gguf"}); },
              ThrowsMessage<Error>(HasSubstr("lacks m-Q8_0-00002-of-00003.gguf")));
  EXPECT_EQ(choose("Q8_0", {"m-Q8_0-00001-of-00001.gguf"}), "m-Q8_0-00001-of-00001.gguf");
}

TEST(Listing, RefusesMalformedDocuments) {
  for (const char* page :
       {"", "{}", "[1]", R"([{"type": "file", "path": "a"}])", R"([{"type": "file", "path": "a", "size": -1}])"}) {
    EXPECT_THROW(parse_tree_page(page), Error) << page;
  }
  EXPECT_THROW(parse_tree_page(std::string(100'000, '[') + std::string(100'000, ']')), Error);
}

TEST(Progress, FormatsSizes) {
  EXPECT_EQ(format_bytes(1023), "1023 B");
  EXPECT_EQ(format_bytes(1536), "1.5 KiB");
  EXPECT_EQ(format_bytes((1 << 30) - 1), "1.0 GiB");
}

TEST(Progress, WritesFewPlainLinesToAFile) {
  const TemporaryFolder folder;
  const auto path = folder.path() / "log";
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> log(std::fopen(path.c_str(), "w"), std::fclose);
  Progress progress("Job", 50 << 20, 25 << 20, log.get());
  const auto start = Progress::Clock::now();
  for (int second = 1; second <= 25; ++second)
    progress.update((25 + second) << 20, start + std::chrono::seconds(second));
  EXPECT_THAT(read_text(path), MatchesRegex("Job: 50% of 50.0 MiB\n"
                                            "Job: 70% of 50.0 MiB, [0-9. KM]+iB/s, 0:15 left\n"
                                            "Job: 90% of 50.0 MiB, [0-9. KM]+iB/s, 0:05 left\n"
                                            "Job: 100% of 50.0 MiB, [0-9. KM]+iB/s\n"));
}

}  // namespace
}  // namespace brasa
