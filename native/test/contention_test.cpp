// Several threads in the process's pool and in one link at once. ThreadSanitizer runs these too.

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <latch>
#include <random>

#include "core/link/link.h"
#include "core/memory/born_shared.h"
#include "core/memory/pool.h"
#include "core/memory/result_sizes.h"
#include "core/memory/stats.h"
#include "core/os/identity.h"
#include "link_support.h"

namespace tensorspan {
namespace {

constexpr unsigned kThreads = 4;
constexpr unsigned kSteps = 2000;

/// Calls `step` `kSteps` times on each thread, with that thread's random numbers.
void contend(const std::function<void(std::minstd_rand&)>& step) {
  std::latch start(kThreads);
  std::vector<std::jthread> threads;
  for (unsigned seed = 1; seed <= kThreads; ++seed) {
    threads.emplace_back([&, seed] {
      std::minstd_rand random(seed);
      start.arrive_and_wait();
      for (unsigned i = 0; i < kSteps && !testing::Test::HasFailure(); ++i) step(random);
    });
  }
}

/// A place where threads leave tensors for one another, so that any may drop the last view of a block.
class Shelf {
 public:
  std::vector<Tensor> swap(std::vector<Tensor> tensors, size_t slot) {
    const std::lock_guard lock(mutex_);
    return std::exchange(slots_[slot % slots_.size()], std::move(tensors));
  }

 private:
  std::mutex mutex_;
  std::array<std::vector<Tensor>, 8> slots_;
};

/// Each byte is the low byte of the size.
Tensor marked(size_t size) {
  StoragePtr storage = allocate(size);
  std::memset(storage->data(), static_cast<int>(size), size);
  return Tensor(std::move(storage), DType::UInt8, {static_cast<int64_t>(size)}, {1}, 0);
}

void expect_marked(const std::vector<Tensor>& tensors) {
  for (const Tensor& tensor : tensors) {
    const size_t size = tensor.storage()->size();
    EXPECT_EQ(tensor.data()[0], static_cast<std::byte>(size));
    EXPECT_EQ(std::memcmp(tensor.data(), tensor.data() + 1, size - 1), 0);
  }
}

TEST(Contention, BlocksAreFoundAndFreedByOtherThreadsWhileThePoolIsTrimmed) {
  const uint64_t before = live_bytes();
  {
    Shelf shelf;
    contend([&](std::minstd_rand& random) {
      const Tensor tensor = marked(1 + random() % (random() % 16 == 0 ? 3 * Pool::kChunk : 512));
      EXPECT_EQ(find_block(tensor.data(), 1), tensor.storage());
      expect_marked(shelf.swap({tensor}, random()));
      if (random() % 16 == 0) {
        EXPECT_FALSE(live_blocks().empty());
      }
      if (random() % 256 == 0) pool().trim(0);
      if (random() % 16 == 0) {
        EXPECT_GT(memory_stats().live_bytes, before);
      }
    });
  }
  EXPECT_EQ(live_bytes(), before);
}

TEST(Contention, ArraysBornSharedAreHandedOverOnlyOnceFreed) {
  const uint64_t before = live_bytes();
  contend([&](std::minstd_rand& random) {
    const size_t size = Pool::kChunk + random() % 4096;
    {
      const std::vector<std::byte> earlier_result(size);
      result_sizes::SendObserver observer;
      observer.note_value(earlier_result);
      observer.note_freed(earlier_result.data(), size);
    }
    auto* const array = static_cast<std::byte*>(born_shared::allocate(size));
    const BlockPtr block = find_block(array, size);
    ASSERT_TRUE(block);
    array[0] = array[size - 1] = std::byte{1};
    EXPECT_EQ(born_shared::size_of(array), size);
    EXPECT_FALSE(born_shared::hand_over(*block));
    EXPECT_TRUE(born_shared::free(array));
    EXPECT_TRUE(born_shared::hand_over(*block));
  });
  EXPECT_EQ(live_bytes(), before);
}

TEST(Contention, LinksLendBothWaysAndReleaseEveryBlock) {
  const uint64_t before = live_bytes();
  auto [near, far] = os::open_socket_pair();
  Link links[] = {Link(std::move(near)), Link(std::move(far))};
  {
    Shelf shelf;
    contend([&](std::minstd_rand& random) {
      std::vector<Tensor> tensors = shelf.swap({}, random());
      tensors.push_back(marked(1 + random() % 512));
      if (tensors.size() > 4) tensors.erase(tensors.begin());
      const size_t from = random() % 2;
      Link::Received received = links[1 - from].unpack(pack(links[from], std::move(tensors)));
      ASSERT_FALSE(received.refusal) << received.refusal->what();
      expect_marked(received.tensors);
      shelf.swap(std::move(received.tensors), random());
    });
  }
  EXPECT_TRUE(eventually([&] { return live_bytes() == before; }));
}

TEST(Contention, ALinkGivesUpEachHoldOnceWhileThreadsBorrowTheSameBlocks) {
  constexpr size_t kBlocks = 3;
  auto [near, far] = os::open_socket_pair();
  Link link(std::move(near));
  NoticeSocket peer(std::move(far));
  const Descriptor file(memfd_create("peer", MFD_CLOEXEC));
  ASSERT_EQ(ftruncate(file.get(), kBlocks * kBlock), 0);
  const wire::Notice announcement{wire::NoticeKind::Announce, os::random_id(), 0, kBlocks * kBlock,
                                  wire::kMadeBySender};
  peer.send({&announcement, 1}, file.get());

  // Counted with no ordering, which would hide races.
  std::atomic<uint64_t> holds{0};
  const auto count = [&](const wire::Notice& notice, Descriptor) {
    holds.fetch_add(notice.amount, std::memory_order_relaxed);
  };
  contend([&](std::minstd_rand& random) {
    const Link::Received received = link.unpack(frame_of({record(announcement.segment, random() % kBlocks * kBlock)}));
    ASSERT_FALSE(received.refusal) << received.refusal->what();
    EXPECT_EQ(received.tensors.at(0).data()[0], std::byte{0});
    if (random() % 64 == 0) peer.drain(count);
  });
  EXPECT_TRUE(eventually([&] { return peer.drain(count) && holds == kThreads * kSteps; })) << holds;
}

TEST(Contention, IndependentLinksThatCloseAtOnceFreeThemselvesAndTheirLoans) {
  const uint64_t before = live_bytes();
  for (int round = 0; round < 10; ++round) {
    auto [near, far] = os::open_socket_pair();
    std::vector<std::jthread> threads;
    for (Descriptor* end : {&near, &far}) {
      threads.emplace_back([end] {
        auto link = std::make_unique<Link>(std::move(*end));
        link->mark_independent(getpid());
        pack(*link, {marked(64)});
        Link::close_when_unused(std::move(link));
      });
    }
  }
  EXPECT_TRUE(eventually([&] { return live_bytes() == before; }));
}

}  // namespace
}  // namespace tensorspan
