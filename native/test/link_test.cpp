#include "core/link/link.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "core/memory/stats.h"
#include "core/os/features.h"
#include "core/os/range_locks.h"
#include "link_support.h"

namespace tensorspan {
namespace {

constexpr size_t kSegment = size_t{1} << 20;

class TwoLinks : public testing::Test {
 protected:
  std::pair<Descriptor, Descriptor> ends = os::open_socket_pair();
  std::atomic<bool> has_hung_up{false};
  std::optional<Link> left{std::in_place, std::move(ends.first)};
  Link right{std::move(ends.second), [this] { has_hung_up = true; }};
};

TEST_F(TwoLinks, CarryViewsOfTheSameBytes) {
  const Tensor view(allocate(96), DType::Float32, {2, 3}, {-1, 4}, 8);
  const Link::Received received = right.unpack(pack(*left, {view, Tensor::empty(DType::Int64, {0, 5})}));
  ASSERT_EQ(received.tensors.size(), 2U);
  EXPECT_EQ(received.tensors[0].data(), view.data());
  EXPECT_EQ(received.tensors[0].dtype(), DType::Float32);
  EXPECT_EQ(received.tensors[0].strides(), view.strides());
  EXPECT_EQ(received.tensors[1].shape(), (Dims{0, 5}));
}

TEST_F(TwoLinks, HoldABlockUntilEveryFrameThatCarriesItHasBeenRead) {
  StoragePtr storage = allocate(64);
  const std::weak_ptr<Storage> block = storage;
  const Frame first = pack(*left, {Tensor(storage, DType::UInt8, {64}, {1}, 0)});
  const Frame second = pack(*left, {Tensor(std::move(storage), DType::UInt8, {64}, {1}, 0)});
  right.unpack(first);
  left->unpack(pack(right, {}));
  EXPECT_FALSE(block.expired());
  right.unpack(second);
  EXPECT_TRUE(eventually([&] { return block.expired(); })) << "with no frame to ride on, a release goes by itself";
}

TEST_F(TwoLinks, DropTheirHoldsAndTellThePeerWhenClosed) {
  StoragePtr storage = allocate(64);
  const std::weak_ptr<Storage> block = storage;
  pack(*left, {Tensor(std::move(storage), DType::UInt8, {64}, {1}, 0)});
  EXPECT_FALSE(block.expired());
  left.reset();
  EXPECT_TRUE(block.expired());
  EXPECT_TRUE(eventually([&] { return has_hung_up.load(); }));
}

/// Two links in one process see each other's blocks as their own, so borrowing needs a peer played by hand.
class LinkToPeer : public testing::Test {
 protected:
  static inline uint64_t last_id = 0;
  const uint64_t id = last_id += 2;
  std::pair<Descriptor, Descriptor> ends = os::open_socket_pair();
  Link link{std::move(ends.first)};
  NoticeSocket peer{std::move(ends.second)};
  Descriptor file{memfd_create("peer", MFD_CLOEXEC)};
  std::vector<wire::Notice> heard;

  void SetUp() override {
    const std::vector<char> ones(kSegment, 1);
    ASSERT_EQ(write(file.get(), ones.data(), kSegment), static_cast<ssize_t>(kSegment));
    announce(id, kSegment, file.get());
  }

  void announce(uint64_t segment, uint64_t size, int attachment) {
    const wire::Notice notice{wire::NoticeKind::Announce, segment, 0, size, 1};
    peer.send({&notice, 1}, attachment);
  }

  /// The holds and returns that the link has given up by its socket.
  std::pair<uint64_t, uint64_t> released() {
    peer.drain([&](const wire::Notice& notice, Descriptor) { heard.push_back(notice); });
    std::pair<uint64_t, uint64_t> total;
    for (const wire::Notice& notice : heard) {
      if (notice.kind == wire::NoticeKind::Release) total = {total.first + notice.amount, total.second + notice.extra};
    }
    return total;
  }

  bool releases(uint64_t holds, uint64_t returns) {
    return eventually([&] { return released() == std::pair(holds, returns); });
  }

  size_t resident_bytes() const {
    struct stat status{};
    fstat(file.get(), &status);
    return static_cast<size_t>(status.st_blocks) * 512;
  }
};

TEST_F(LinkToPeer, GivesUpAllHoldsAndReturnsOfABlockWithItsLastView) {
  std::vector<Tensor> first = link.unpack(frame_of({record(id, 0)})).tensors;
  std::vector<Tensor> second = link.unpack(frame_of({record(id, 0)})).tensors;
  EXPECT_EQ(first.at(0).storage(), second.at(0).storage());
  const Frame reply = pack(link, std::move(first));
  EXPECT_EQ(reply[sizeof(wire::FrameHeader) + offsetof(wire::TensorRecord, source)], std::byte{1});
  EXPECT_EQ(released().first, 0U);
  second.clear();
  EXPECT_TRUE(releases(2, 1));
}

TEST_F(LinkToPeer, KeepsABlockWhoseReleaseOvertakesItsReturn) {
  StoragePtr storage = allocate(kBlock);
  const std::weak_ptr<Storage> block = storage;
  const uint64_t segment = storage->as_block()->segment()->id();
  const uint64_t offset = storage->as_block()->offset();
  pack(link, {Tensor(std::move(storage), DType::UInt8, {64}, {1}, 0)});

  link.unpack(frame_of({}, {{wire::NoticeKind::Release, segment, offset, 5, 0}}));
  EXPECT_FALSE(block.expired()) << "more holds than were taken";
  link.unpack(frame_of({}, {{wire::NoticeKind::Release, segment, offset, 1, 1}}));
  EXPECT_FALSE(block.expired());
  const Frame returned = frame_of({record(segment, offset, 1)});
  std::vector<Tensor> tensors = link.unpack(returned).tensors;
  EXPECT_EQ(tensors.at(0).storage(), block.lock());
  tensors.clear();
  EXPECT_TRUE(block.expired());
  EXPECT_TRUE(link.unpack(returned).refusal);
}

TEST_F(LinkToPeer, RefusesABadRecordAndStillReleasesTheWholeFrame) {
  announce(id + 1000, 2 * kSegment, file.get());
  announce(id + 2000, kSegment, -1);
  const std::function<void(Record&)> faults[] = {
      [](Record& bad) { bad.head.segment += 1000; },
      [](Record& bad) { bad.head.segment += 2000; },
      [](Record& bad) { bad.head.segment += 3000; },
      [](Record& bad) { bad.head.block_offset = kSegment - 64; },
      [](Record& bad) { bad.head.block_offset = UINT64_MAX - 63; },
      [](Record& bad) { bad.head.block_offset = 64; },
      [](Record& bad) { bad.head.block_size = 0; },
      [](Record& bad) { bad.head.block_size = UINT64_MAX; },
      [](Record& bad) { bad.head.offset = -1; },
      [](Record& bad) { bad.head.offset = INT64_MAX; },
      [](Record& bad) { bad.head.dtype = 255; },
      [](Record& bad) { bad.length += 1; },
      [](Record& bad) { bad.length = -1; },
      [](Record& bad) { bad.stride = INT64_MIN; },
  };
  uint64_t count = 0;
  for (const auto& fault : faults) {
    Record bad = record(id, kBlock);
    fault(bad);
    const Link::Received received = link.unpack(frame_of({record(id, 0), bad, record(id, 2 * kBlock)}));
    ASSERT_TRUE(received.refusal) << "fault " << count;
    EXPECT_EQ(received.refusal->code(), Code::Protocol);
    EXPECT_TRUE(received.tensors.empty());
    ++count;
  }
  EXPECT_TRUE(releases(3 * count, 0));
}

TEST_F(LinkToPeer, ThrowsForAFrameThatIsCutShort) {
  const Frame whole = frame_of({record(id, 0)});
  for (size_t size = 0; size < whole.size(); ++size) {
    Frame cut(whole.begin(), whole.begin() + static_cast<ptrdiff_t>(size));
    EXPECT_THROW(link.unpack(cut), Error) << size;
    if (size < sizeof(wire::FrameHeader)) continue;
    cut[0] = static_cast<std::byte>(size);
    EXPECT_THROW(link.unpack(cut), Error) << size;
  }
}

TEST_F(LinkToPeer, UnmapsARetiredSegmentAndPassesTheWordOn) {
  auto [near, far] = os::open_socket_pair();
  Link onward(std::move(near));
  pack(onward, link.unpack(frame_of({record(id, 0)})).tensors);
  const uint64_t mapped = memory_stats().segments;
  link.unpack(frame_of({}, {{wire::NoticeKind::Retire, id, 0, 0, 0}}));
  EXPECT_EQ(memory_stats().segments, mapped) << "the other peer still holds a block";
  EXPECT_TRUE(link.unpack(frame_of({record(id, kBlock)})).refusal);

  onward.unpack(frame_of({}, {{wire::NoticeKind::Release, id, 0, 1, 0}}));
  EXPECT_EQ(memory_stats().segments, mapped - 1);
  EXPECT_EQ(pack(onward, {}), frame_of({}, {{wire::NoticeKind::Retire, id, 0, 0, 0}}));
}

TEST_F(LinkToPeer, FreesADeadPeersPagesAroundTheBlocksStillHeld) {
  if (!os::has(os::Feature::RangeLocks)) GTEST_SKIP() << "This backend cannot tell who uses a page.";
  auto [near, far] = os::open_socket_pair();
  std::optional<Link> ending(std::move(near));
  const wire::Notice notice{wire::NoticeKind::Announce, id, 0, kSegment, wire::kMadeBySender};
  Descriptor makers = os::open_lock_owner(file.get());
  claim_whole(makers.get());
  NoticeSocket(std::move(far)).send({&notice, 1}, makers.get());
  std::vector<Tensor> held = ending->unpack(frame_of({record(id, kBlock), record(id, 5 * kBlock)})).tensors;
  ending.reset();
  EXPECT_EQ(resident_bytes(), kSegment) << "the maker lives";
  makers.reset();
  ASSERT_TRUE(eventually([&] { return resident_bytes() <= 2 * kBlock; }));
  EXPECT_EQ(resident_bytes(), 2 * kBlock);
  held.pop_back();
  EXPECT_EQ(resident_bytes(), kBlock);
  EXPECT_EQ(held.at(0).data()[0], std::byte{1});
  EXPECT_EQ(held.at(0).data()[kBlock - 1], std::byte{1});
}

}  // namespace
}  // namespace tensorspan
