#include "base/memory.h"

#include <gtest/gtest.h>

#include <fstream>
#include <map>
#include <string>

#include "support/temporary_folder.h"

namespace brasa {
namespace {

// On a machine with 1,024,000 bytes free, and these further files.
size_t available_with(std::map<std::string, std::string> files) {
  const TemporaryFolder root;
  files["proc/meminfo"] = "MemTotal:  9000 kB\nMemFree:  10 kB\nMemAvailable:  1000 kB\n";
  for (const auto& [name, text] : files) {
    create_directories((root.path() / name).parent_path());
    std::ofstream(root.path() / name) << text;
  }
  return available_memory(root.path());
}

TEST(AvailableMemory, IsTheMachinesWithoutALimit) {
  EXPECT_EQ(available_with({}), 1'024'000);
  EXPECT_EQ(available_with({{"proc/self/cgroup", "0::/a\n"}, {"sys/fs/cgroup/a/memory.max", "max\n"}}), 1'024'000);
}

TEST(AvailableMemory, IsWhatTheTightestGroupLeavesApartFromItsPageCache) {
  EXPECT_EQ(available_with({{"proc/self/cgroup", "0::/a/b\n"},
                            {"sys/fs/cgroup/a/b/memory.max", "5000\n"},
                            {"sys/fs/cgroup/a/memory.max", "6000\n"},
                            {"sys/fs/cgroup/a/memory.stat", "anon_thp 1\nanon 2000\nfile 3000\n"}}),
            4000);
  EXPECT_EQ(available_with({{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/memory.high", "700\n"}}), 700);
}

// A container sees its own group at the root, and the host's name for it in /proc.
TEST(AvailableMemory, SeesTheFirstVersionOfControlGroups) {
  EXPECT_EQ(available_with({{"proc/self/cgroup", "5:cpu:/\n4:memory:/docker/1234\n0::/\n"},
                            {"sys/fs/cgroup/memory/memory.limit_in_bytes", "8000\n"},
                            {"sys/fs/cgroup/memory/memory.stat", "rss 1\ntotal_rss 500\n"}}),
            7500);
}

}  // namespace
}  // namespace brasa
