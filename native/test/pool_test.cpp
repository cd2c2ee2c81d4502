#include "core/memory/pool.h"

#include <gtest/gtest.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <thread>

#include "core/base/error.h"
#include "core/memory/stats.h"
#include "core/os/features.h"

namespace tensorspan {
namespace {

constexpr size_t kMiB = size_t{1} << 20;

std::byte* bytes_of(const Pool::Lease& lease) { return lease.segment()->base() + lease.offset; }

bool holds_only(const Pool::Lease& lease, int value) {
  const std::byte* bytes = bytes_of(lease);
  return bytes[0] == static_cast<std::byte>(value) && std::memcmp(bytes, bytes + 1, lease.size - 1) == 0;
}

/// Leaves out the table of claims, which is always resident where there is one.
size_t resident_bytes(const Segment& segment) {
  struct stat status{};
  fstat(segment.fd(), &status);
  return static_cast<size_t>(status.st_blocks) * 512 - (static_cast<size_t>(status.st_size) - segment.size());
}

/// Acquires, releases and trims at random, against a model of which bytes are taken and what each holds.
void churn(Pool& pool, unsigned seed, int steps) {
  struct Held {
    Pool::Lease lease;
    int mark;
  };
  std::mt19937 random(seed);
  std::map<const std::byte*, Held> model;
  for (int step = 0; step < steps || !model.empty(); ++step) {
    SCOPED_TRACE(testing::Message() << "seed " << seed << ", step " << step);
    if (random() % 50 == 0) pool.trim(static_cast<uint8_t>(random() % (Pool::kIdleTrims + 1)));
    if (!model.empty() && (step >= steps || random() % 40 < model.size())) {
      const auto victim = std::next(model.begin(), static_cast<ptrdiff_t>(random() % model.size()));
      ASSERT_TRUE(holds_only(victim->second.lease, victim->second.mark));
      pool.release(victim->second.lease);
      model.erase(victim);
      continue;
    }
    const size_t limit = size_t{1} << (random() % 20);
    const size_t size = 1 + random() % limit;
    const Fill fill = random() % 2 ? Fill::Zero : Fill::None;
    const Pool::Lease lease = pool.acquire(size, fill);
    ASSERT_GE(lease.size, size);
    ASSERT_LE(lease.offset + lease.size, lease.segment()->size());
    ASSERT_EQ((lease.offset | lease.size) % (size >= Pool::kChunk ? os::page_size() : Pool::kAlignment), 0U);
    ASSERT_TRUE(fill == Fill::None || holds_only(lease, 0));
    const auto next = model.lower_bound(bytes_of(lease));
    ASSERT_TRUE(next == model.end() || bytes_of(lease) + lease.size <= next->first);
    ASSERT_TRUE(next == model.begin() ||
                std::prev(next)->first + std::prev(next)->second.lease.size <= bytes_of(lease));
    const auto mark = static_cast<int>(1 + random() % 255);
    std::memset(bytes_of(lease), mark, lease.size);
    model.emplace(bytes_of(lease), Held{lease, mark});
  }
}

class PoolOn : public testing::TestWithParam<os::Backing> {
 protected:
  void SetUp() override {
    if (GetParam() == os::Backing::Memfd && !os::has(os::Feature::Memfd)) GTEST_SKIP() << "This backend has no memfd.";
  }

  Pool pool{GetParam()};

  void expect_empty_once_trimmed() {
    pool.trim(0);
    EXPECT_EQ(pool.pooled_bytes(), 0U);
    const Pool::Lease first = pool.acquire(kMiB, Fill::None);
    EXPECT_EQ(first.offset, 0U) << "free neighbours were not merged";
    EXPECT_LE(resident_bytes(*first.segment()), kMiB);
  }
};

TEST_P(PoolOn, NeverOverlapsOrLosesBytesUnderRandomUse) {
  for (unsigned seed = 1; seed <= 3; ++seed) churn(pool, seed, 4000);
  expect_empty_once_trimmed();
}

TEST_P(PoolOn, ServesThreadsThatAcquireReleaseAndTrimAtOnce) {
  std::vector<std::thread> threads;
  for (unsigned seed = 1; seed <= 4; ++seed) threads.emplace_back([this, seed] { churn(pool, seed, 3000); });
  for (std::thread& thread : threads) thread.join();
  expect_empty_once_trimmed();
}

TEST_P(PoolOn, ZeroesReusedBytesAndLeavesTheirNeighbours) {
  const Pool::Lease before = pool.acquire(100, Fill::None);
  const Pool::Lease dirty = pool.acquire(kMiB, Fill::None);
  const Pool::Lease after = pool.acquire(Pool::kChunk, Fill::None);
  for (const Pool::Lease& lease : {before, dirty, after}) std::memset(bytes_of(lease), 7, lease.size);
  pool.release(dirty);
  const Pool::Lease reused = pool.acquire(kMiB, Fill::Zero);
  EXPECT_EQ(reused.offset, dirty.offset);
  EXPECT_TRUE(holds_only(reused, 0));
  EXPECT_TRUE(holds_only(before, 7) && holds_only(after, 7));
}

TEST_P(PoolOn, KeepsFreedPagesUntilTheyHaveBeenIdleForSeveralTrims) {
  if (!os::has(os::Feature::PageRelease)) GTEST_SKIP() << "This backend releases only whole segments.";
  const Pool::Lease lease = pool.acquire(4 * kMiB, Fill::None);
  std::memset(bytes_of(lease), 1, lease.size);
  EXPECT_TRUE(pool.release(lease));
  for (int trims = 1; trims < Pool::kIdleTrims; ++trims) EXPECT_TRUE(pool.trim());
  pool.release(pool.acquire(4 * kMiB, Fill::None));
  for (int trims = 1; trims < Pool::kIdleTrims; ++trims) EXPECT_TRUE(pool.trim());
  EXPECT_EQ(pool.pooled_bytes(), 4 * kMiB);
  EXPECT_EQ(resident_bytes(*lease.segment()), 4 * kMiB);
  EXPECT_FALSE(pool.trim());
  EXPECT_EQ(pool.pooled_bytes(), 0U);
  EXPECT_EQ(resident_bytes(*lease.segment()), 0U);
}

INSTANTIATE_TEST_SUITE_P(Backings, PoolOn, testing::Values(os::Backing::Memfd, os::Backing::Shm),
                         [](const auto& test) { return test.param == os::Backing::Memfd ? "Memfd" : "Shm"; });

TEST(Pool, TouchesNoFreshPageToZeroIt) {
  if (!os::has(os::Feature::Memfd)) GTEST_SKIP() << "This backend reserves each page that it allocates.";
  Pool pool(os::Backing::Memfd);
  EXPECT_EQ(resident_bytes(*pool.acquire(64 * kMiB, Fill::Zero).segment()), 0U);
}

TEST(Pool, GrowsByFewSegmentsAndDropsAllButTheFirstWhenIdle) {
  if (!os::has(os::Feature::Memfd)) GTEST_SKIP() << "This backend would reserve 4 GiB.";
  Pool pool(os::Backing::Memfd);
  const uint64_t before = memory_stats().segments;
  std::vector<Pool::Lease> leases;
  for (int i = 0; i < 64; ++i) leases.push_back(pool.acquire(64 * kMiB, Fill::None));
  EXPECT_EQ(memory_stats().segments - before, 5U);
  for (const Pool::Lease& lease : leases) pool.release(lease);
  pool.trim(0);
  EXPECT_EQ(memory_stats().segments - before, 1U);
}

TEST(Pool, GivesBackAnIdleSegmentWhereItCannotReleasePages) {
  if (os::has(os::Feature::PageRelease)) GTEST_SKIP() << "This backend releases pages.";
  Pool pool;
  const Pool::Lease small = pool.acquire(100, Fill::None);
  const Pool::Lease large = pool.acquire(4 * kMiB, Fill::None);
  const std::weak_ptr<Segment> segment = small.segment();
  for (const Pool::Lease& lease : {small, large}) std::memset(bytes_of(lease), 7, lease.size);
  pool.release(large);
  pool.trim(0);
  EXPECT_TRUE(holds_only(small, 7));
  const Pool::Lease zeros = pool.acquire(4 * kMiB, Fill::Zero);
  EXPECT_TRUE(holds_only(zeros, 0)) << "pages that stayed were taken for fresh ones";
  pool.release(zeros);
  pool.release(small);
  for (int trims = 1; trims < Pool::kIdleTrims; ++trims) EXPECT_TRUE(pool.trim());
  EXPECT_FALSE(segment.expired());
  EXPECT_FALSE(pool.trim());
  EXPECT_TRUE(segment.expired());
  EXPECT_EQ(pool.pooled_bytes(), 0U);
}

TEST(Pool, RefusesMoreThanTheMachineHas) {
  Pool pool;
  EXPECT_THROW(pool.acquire(size_t{1} << 52, Fill::None), Error);
  EXPECT_THROW(pool.acquire(SIZE_MAX, Fill::None), Error);
}

}  // namespace
}  // namespace tensorspan
