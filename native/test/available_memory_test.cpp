#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "core/os/features.h"
#include "core/os/identity.h"
#include "core/os/memory_use.h"

namespace tensorspan {
namespace {

/// A folder with the kernel's files for a machine that has 1000 KiB available, and 100 KiB of free swap.
class AvailableMemory : public testing::Test {
 protected:
  void SetUp() override {
    if (!os::has(os::Feature::MemoryAccounting)) GTEST_SKIP() << "This backend reads no control groups.";
    put("/proc/meminfo", "MemTotal: 9000 kB\nMemAvailable: 1000 kB\nHugePages_Total: 0\nSwapFree: 100 kB\n");
  }
  void TearDown() override { std::filesystem::remove_all(root_); }

  void put(const std::string& path, const char* text) const {
    std::filesystem::create_directories(std::filesystem::path(root_ + path).parent_path());
    std::ofstream(root_ + path) << text;
  }

  const std::string root_ = testing::TempDir() + "tensorspan-" + std::to_string(os::random_id());
};

TEST_F(AvailableMemory, IsTheMachinesWithoutALimit) {
  put("/proc/self/cgroup", "0::/job\n");
  put("/sys/fs/cgroup/job/memory.max", "max\n");
  EXPECT_EQ(os::available_memory(root_), 1100U << 10);
}

TEST_F(AvailableMemory, IsWhatAnAncestorGroupHasLeftBesidesItsCache) {
  put("/proc/self/cgroup", "0::/pod/job\n");
  put("/sys/fs/cgroup/pod/job/memory.max", "max\n");
  put("/sys/fs/cgroup/pod/memory.max", "5000\n");
  put("/sys/fs/cgroup/pod/memory.current", "3000\n");
  put("/sys/fs/cgroup/pod/memory.swap.max", "0\n");
  put("/sys/fs/cgroup/pod/memory.stat", "anon 2000\ninactive_file 700\nactive_file 300\n");
  EXPECT_EQ(os::available_memory(root_), 3000U);
}

TEST_F(AvailableMemory, FindsTheVersion1LimitOfAContainerAtTheRoot) {
  put("/proc/self/cgroup", "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n0::/\n");
  put("/sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n");
  put("/sys/fs/cgroup/memory/memory.usage_in_bytes", "1000\n");
  EXPECT_EQ(os::available_memory(root_), 4000U + (100U << 10));
}

}  // namespace
}  // namespace tensorspan
