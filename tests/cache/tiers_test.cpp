#include <gmock/gmock.h>

#include <fstream>
#include <random>

#include "cache/disk_store.h"
#include "cache/memory_store.h"
#include "support/temporary_folder.h"

namespace brasa {
namespace {

constexpr size_t kBytes = 4096;

Blob blob_of(size_t size = kBytes) { return std::make_shared<Mapping>(Mapping::of_zeros(size)); }

TokenPath path_of(int pages, Token token) {
  return {PrefixKey::root("model"), std::vector<Token>(pages * kPageTokens, token)};
}

Place page_of(const TokenPath& path, int page) { return path.page_place(page, path.size()); }

void write_all(DiskFolder& folder, const TokenPath& path) {
  for (int page = 0; page < path.size() / kPageTokens; ++page) folder.write(page_of(path, page), blob_of()->bytes());
}

int leading_pages(const DiskFolder& folder, const TokenPath& path) {
  int page = 0;
  while (page < path.size() / kPageTokens && folder.contains(page_of(path, page))) ++page;
  return page;
}

TEST(PrefixKey, IsTheStartOfTheSha256) {
  // FIPS 180-2, appendix B.1: ba7816bf 8f01cfea 414140de 5dae2223, read as two little-endian words.
  EXPECT_EQ(PrefixKey::root("abc").hex(), "eacf018fbf1678ba2322ae5dde404141");
}

TEST(TokenPath, FindsTheCommonLengthAtEveryPosition) {
  const TokenPath path = path_of(3, 1);
  for (int length = 0; length <= path.size(); ++length) {
    TokenPath other(path.key_before(0), path.tokens().first(length));
    EXPECT_EQ(path.common_length(other), length);
    for (int more = 0; more < 100; ++more) other.append(2);
    EXPECT_EQ(other.common_length(path), length);
  }
}

TEST(Stores, FindWhatASearchOfEverythingFinds) {
  std::mt19937 random(1);
  const auto any_place = [&](Pool pool) {
    Place place = {.pool = pool, .before = PrefixKey::root(random() % 2 == 0 ? "a" : "b")};
    place.tail.resize(random() % 7);
    for (Token& token : place.tail) token = static_cast<Token>(random() % 2);
    return place;
  };
  const TemporaryFolder folder;
  MemoryStore memory(SIZE_MAX, {});
  DiskStore disk(DiskFolder(folder.path()), {.page_bytes = kBytes, .state_bytes = kBytes});
  std::set<Place> stored;
  for (int round = 0; round < 600; ++round) {
    if (round % 10 == 0) {
      const Place& added = *stored.insert(any_place(round % 20 == 0 ? Pool::kPages : Pool::kStates)).first;
      memory.insert({.place = added, .blob = blob_of()}, 1);
      disk.write(added, blob_of());
    }
    const Place page = any_place(Pool::kPages);
    const Place state = any_place(Pool::kStates);
    int most = 0;
    std::vector<int> lengths;
    for (const Place& place : stored) {
      const Place& wanted = place.pool == Pool::kPages ? page : state;
      if (place.before != wanted.before) continue;
      const int common = common_length(place.tail, wanted.tail);
      if (place.pool == Pool::kPages) most = std::max(most, common);
      if (place.pool == Pool::kStates && common == std::ssize(place.tail)) lengths.insert(lengths.begin(), common);
    }
    for (Store* store : std::initializer_list<Store*>{&memory, &disk}) {
      EXPECT_EQ(common_length(store->closest_page(page).tail, page.tail), most);
      EXPECT_EQ(store->states_up_to(state), lengths);
    }
  }
}

TEST(MemoryStore, WeighsWorthAgainstBytesAndLetsWorthAge) {
  std::vector<Token> evicted;
  MemoryStore memory(5 * kBytes, [&](MemoryStore::Entry& entry) { evicted.push_back(entry.place.tail[0]); });
  const auto offer = [&](Token name, size_t size, double worth) {
    const bool taken = memory.make_room(size, worth);
    if (taken) memory.insert({.place = {.tail = {name}}, .blob = blob_of(size)}, worth);
    return taken;
  };
  EXPECT_FALSE(offer(0, 6 * kBytes, 1e9));
  EXPECT_TRUE(offer(1, kBytes, 100));
  EXPECT_TRUE(offer(2, 4 * kBytes, 200));
  EXPECT_FALSE(offer(3, kBytes, 10));
  EXPECT_TRUE(offer(4, kBytes, 60));
  EXPECT_THAT(evicted, testing::ElementsAre(2));
  int refusals = 0;
  while (!offer(5, 5 * kBytes, 50) && refusals < 100) ++refusals;
  EXPECT_THAT(refusals, testing::AllOf(testing::Gt(2), testing::Lt(10)));
  EXPECT_EQ(memory.bytes(), 5 * kBytes);
}

TEST(DiskStore, LosesNothingToAFullQueueWhileTheWriterKeepsUp) {
  const TemporaryFolder folder;
  const TokenPath path = path_of(100, 1);
  DiskStore disk(DiskFolder(folder.path()), {.queue_bytes = kBytes, .longest_wait = std::chrono::minutes(1)});
  for (int page = 0; page < 100; ++page) {
    ASSERT_TRUE(disk.await_room(kBytes));
    disk.write(page_of(path, page), blob_of());
  }
  disk.wait();
  EXPECT_EQ(leading_pages(DiskFolder(folder.path()), path), 100);
  EXPECT_EQ(disk.written_bytes(), 100 * kBytes);
}

TEST(DiskFolder, KeepsTheStartOfAPrefixThatExceedsItsLimit) {
  const TemporaryFolder temporary;
  DiskFolder folder(temporary.path(), 50 * kBytes);
  const TokenPath path = path_of(200, 1);
  for (int round = 0; round < 2; ++round) {
    write_all(folder, path);
    EXPECT_LE(folder.usage().bytes, 50 * kBytes);
    EXPECT_GE(leading_pages(folder, path), 45);
    EXPECT_EQ(leading_pages(folder, path), folder.usage().pages);
  }
}

TEST(DiskFolder, DeletesFromTheEndOfThePrefixUsedLongestAgo) {
  const TemporaryFolder temporary;
  DiskFolder folder(temporary.path(), 53 * kBytes);
  const TokenPath paths[] = {path_of(20, 1), path_of(20, 2), path_of(20, 3)};
  write_all(folder, paths[0]);
  write_all(folder, paths[1]);
  for (const auto& entry : std::filesystem::recursive_directory_iterator(temporary.path())) {
    std::filesystem::last_write_time(entry, entry.last_write_time() - std::chrono::hours(1));
  }
  folder.renew(page_of(paths[0], 19));
  write_all(folder, paths[2]);
  EXPECT_EQ(leading_pages(folder, paths[0]), 20);
  EXPECT_THAT(leading_pages(folder, paths[1]), testing::AllOf(testing::Gt(5), testing::Lt(10)));
  EXPECT_EQ(leading_pages(folder, paths[2]), 20);
}

TEST(DiskFolder, TakesAtMostTenGibibytesOrATenthOfTheSpace) {
  const TemporaryFolder temporary;
  const DiskFolder folder(temporary.path() / "not" / "yet");
  const double tenth = std::filesystem::space(temporary.path()).available / 10.0;
  EXPECT_NEAR(folder.limit(0), std::min(tenth, 10.0 * (1 << 30)), tenth / 10);
  EXPECT_EQ(folder.limit(uint64_t{1} << 40), uint64_t{10} << 30);
}

TEST(DiskFolder, ClearsOnlyItsOwnFiles) {
  const TemporaryFolder temporary;
  DiskFolder folder(temporary.path());
  std::ofstream(temporary.path() / "notes.page") << "the user's";
  write_all(folder, path_of(3, 1));
  folder.write(path_of(3, 1).state_place(70), blob_of()->bytes());
  EXPECT_EQ(folder.usage().pages, 3);
  EXPECT_EQ(folder.usage().states, 1);
  folder.clear();
  EXPECT_THAT(std::vector<std::filesystem::path>(std::filesystem::directory_iterator(temporary.path()), {}),
              testing::ElementsAre(temporary.path() / "notes.page"));
}

}  // namespace
}  // namespace brasa
