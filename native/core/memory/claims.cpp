#include "core/memory/claims.h"

#include <fcntl.h>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "core/base/error.h"
#include "core/base/round.h"
#include "core/memory/segment.h"
#include "core/memory/upkeep.h"

namespace tensorspan {
namespace {

/// Bytes far past the end of any file, whose locks stand for something other than a page.
constexpr size_t kFirstBorrowerByte = size_t{1} << 62;
constexpr size_t kWholeByte = kFirstBorrowerByte - 1;

struct ByteRange {
  size_t begin;
  size_t end;
};

ByteRange pages_touched(size_t begin, size_t end) { return {begin - begin % page_size(), round_up(end, page_size())}; }

struct flock lock_of(ByteRange range, short type) {
  struct flock lock{};
  lock.l_type = type;
  lock.l_start = static_cast<off_t>(range.begin);
  lock.l_len = static_cast<off_t>(range.end - range.begin);
  return lock;
}

void take_lock(int fd, ByteRange range) {
  struct flock lock = lock_of(range, F_RDLCK);
  if (fcntl(fd, F_OFD_SETLK, &lock) != 0) fail_system("lock shared memory");
}

/// Some lock of another description that overlaps `range`. When the kernel cannot tell, all of `range` counts as
/// locked.
std::optional<ByteRange> find_lock(int fd, ByteRange range) {
  struct flock lock = lock_of(range, F_WRLCK);
  if (fcntl(fd, F_OFD_GETLK, &lock) != 0) return range;
  if (lock.l_type == F_UNLCK) return std::nullopt;
  const auto begin = static_cast<size_t>(lock.l_start);
  return ByteRange{begin, lock.l_len == 0 ? range.end : begin + static_cast<size_t>(lock.l_len)};
}

struct Unswept {
  std::mutex mutex;
  std::set<std::weak_ptr<Segment>, std::owner_less<>> segments;
};

bool sweep_again() {
  auto& unswept = process_local<Unswept>();
  std::unique_lock lock(unswept.mutex);
  const auto segments = std::exchange(unswept.segments, {});
  lock.unlock();
  for (const auto& entry : segments) {
    if (const SegmentPtr segment = entry.lock()) sweep(segment, 0, segment->size());
  }
  return false;
}

}  // namespace

Descriptor reopen(int fd) {
  return Descriptor(open(("/proc/self/fd/" + std::to_string(fd)).c_str(), O_RDWR | O_CLOEXEC));
}

void claim_range(int fd, size_t offset, size_t size) { take_lock(fd, pages_touched(offset, offset + size)); }

void claim_whole(int fd) { take_lock(fd, {kWholeByte, kWholeByte + 1}); }

void claim_as_borrower(int fd, uint64_t borrower_id) {
  take_lock(fd, {kFirstBorrowerByte + borrower_id, kFirstBorrowerByte + borrower_id + 1});
}

bool is_range_claimed(int fd, size_t offset, size_t size) { return find_lock(fd, {offset, offset + size}).has_value(); }

bool is_claimed_by_borrower(int fd, uint64_t borrower_id) {
  return is_range_claimed(fd, kFirstBorrowerByte + borrower_id, 1);
}

bool Claims::is_empty() {
  const std::lock_guard lock(mutex_);
  return blocks_.empty();
}

void Claims::add(size_t offset, size_t size) {
  const std::lock_guard lock(mutex_);
  claim_range(fd(), offset, size);
  blocks_.emplace(offset, offset + size);
}

void Claims::remove(size_t offset, size_t size) {
  const std::lock_guard lock(mutex_);
  const auto next = blocks_.erase(blocks_.find({offset, offset + size}));
  ByteRange pages = pages_touched(offset, offset + size);
  if (next != blocks_.end()) pages.end = std::min(pages.end, pages_touched(next->first, next->second).begin);
  if (next != blocks_.begin()) pages.begin = std::max(pages.begin, round_up(std::prev(next)->second, page_size()));
  if (pages.begin >= pages.end) return;
  struct flock unlock = lock_of(pages, F_UNLCK);
  fcntl(fd(), F_OFD_SETLK, &unlock);
}

// A page is only ever claimed while an earlier claim still covers it, so one that is found unclaimed stays so.
bool Claims::discard_unclaimed(Segment& segment, size_t offset, size_t size) {
  const std::lock_guard lock(mutex_);
  if (is_range_claimed(fd(), kWholeByte, 1)) return false;

  ByteRange rest = pages_touched(offset, offset + size);
  std::vector<ByteRange> gaps;
  auto block = blocks_.lower_bound({rest.begin, 0});
  if (block != blocks_.begin()) --block;
  for (; block != blocks_.end() && block->first < rest.end; ++block) {
    const ByteRange pages = pages_touched(block->first, block->second);
    gaps.push_back({rest.begin, pages.begin});
    rest.begin = std::max(rest.begin, pages.end);
  }
  gaps.push_back(rest);

  bool is_done = true;
  while (!gaps.empty()) {
    const ByteRange gap = gaps.back();
    gaps.pop_back();
    if (gap.begin >= gap.end) continue;
    if (const auto claimed = find_lock(fd(), gap)) {
      gaps.insert(gaps.end(), {{gap.begin, claimed->begin}, {claimed->end, gap.end}});
      is_done = false;
    } else {
      segment.discard(gap.begin, gap.end - gap.begin);
    }
  }
  return is_done;
}

void sweep(const SegmentPtr& segment, size_t offset, size_t size) {
  Claims& claims = *segment->claims();
  if (!segment->may_sweep() || claims.discard_unclaimed(*segment, offset, size) || claims.is_empty()) return;
  auto& unswept = process_local<Unswept>();
  {
    const std::lock_guard lock(unswept.mutex);
    unswept.segments.insert(segment);
  }
  schedule_upkeep(sweep_again);
}

}  // namespace tensorspan
