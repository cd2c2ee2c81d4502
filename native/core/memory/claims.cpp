#include "core/memory/claims.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "core/base/error.h"
#include "core/base/round.h"
#include "core/memory/claim_counts.h"
#include "core/memory/segment.h"
#include "core/memory/upkeep.h"
#include "core/os/features.h"
#include "core/os/range_locks.h"

namespace tensorspan {
namespace {

/// Bytes far past the end of any file, whose locks stand for something other than a page.
constexpr size_t kFirstBorrowerByte = size_t{1} << 62;
constexpr size_t kWholeByte = kFirstBorrowerByte - 1;

using os::ByteRange;

bool has_range_locks() { return os::has(os::Feature::RangeLocks); }

ByteRange pages_touched(size_t begin, size_t end) {
  return {begin - begin % os::page_size(), round_up(end, os::page_size())};
}

bool is_byte_locked(int fd, size_t at) { return os::find_other_lock(fd, {at, at + 1}).has_value(); }

/// The segments in which other processes still claimed pages when this one last looked.
struct StillClaimed {
  std::mutex mutex;
  std::set<std::weak_ptr<Segment>, std::owner_less<>> segments;
};

bool discard_unclaimed_again() {
  auto& still_claimed = process_local<StillClaimed>();
  std::unique_lock lock(still_claimed.mutex);
  const auto segments = std::exchange(still_claimed.segments, {});
  lock.unlock();
  for (const auto& entry : segments) {
    if (const SegmentPtr segment = entry.lock()) discard_unclaimed_pages(segment, 0, segment->size());
  }
  return false;
}

}  // namespace

void claim_range(int fd, size_t offset, size_t size) { os::lock_range(fd, pages_touched(offset, offset + size)); }

// Without range locks nobody discards a peer's pages, so there is nothing to prevent.
void claim_whole(int fd) {
  if (has_range_locks()) os::lock_range(fd, {kWholeByte, kWholeByte + 1});
}

Descriptor open_for_borrower(const Segment& segment, uint64_t borrower_id) {
  Descriptor file = os::open_lock_owner(segment.fd());
  if (!file) return file;
  claim_whole(file.get());
  os::lock_range(file.get(), {kFirstBorrowerByte + borrower_id, kFirstBorrowerByte + borrower_id + 1});
  return file;
}

bool is_range_claimed(const Segment& segment, size_t offset, size_t size) {
  if (!has_range_locks()) return has_claim_count(segment, offset, size);
  return os::find_other_lock(segment.fd(), {offset, offset + size}).has_value();
}

// Without range locks, the borrower counts a claim on all that it has whenever it forks: see pipe_loans.cpp.
bool is_claimed_by_borrower(const Segment& segment, size_t offset, size_t size, uint64_t borrower_id) {
  if (!has_range_locks()) return has_claim_count(segment, offset, size);
  return is_byte_locked(segment.fd(), kFirstBorrowerByte + borrower_id);
}

std::shared_ptr<Claims> Claims::open_for_peer(const Segment& segment) {
  if (has_range_locks()) {
    Descriptor file = os::open_lock_owner(segment.fd());
    return file ? std::make_shared<Claims>(std::move(file)) : segment.claims();
  }
  if (!segment.has_claim_table()) {
    fail(Code::Unsupported, "Cannot pass on a tensor whose maker was built for another system. Pass a clone() of it.");
  }
  Descriptor file = os::duplicate(segment.fd());
  if (!file) fail_system("pass shared memory on to another process");
  return std::make_shared<Claims>(std::move(file));
}

bool Claims::is_empty() {
  const std::lock_guard lock(mutex_);
  return blocks_.empty();
}

// Without range locks, this process counts no claims for itself. No page is discarded, and the count that a lender made
// on its behalf outlasts that lender.
void Claims::add(const Segment& segment, size_t offset, size_t size) {
  if (!has_range_locks()) {
    if (this != segment.claims().get()) raise_claim_count(segment, offset, size);
    return;
  }
  const std::lock_guard lock(mutex_);
  claim_range(fd(), offset, size);
  blocks_.emplace(offset, offset + size);
}

void Claims::remove(const Segment& segment, size_t offset, size_t size) {
  if (!has_range_locks()) {
    if (this != segment.claims().get()) lower_claim_count(segment, offset, size);
    return;
  }
  const std::lock_guard lock(mutex_);
  const auto next = blocks_.erase(blocks_.find({offset, offset + size}));
  ByteRange pages = pages_touched(offset, offset + size);
  if (next != blocks_.end()) pages.end = std::min(pages.end, pages_touched(next->first, next->second).begin);
  if (next != blocks_.begin())
    pages.begin = std::max<size_t>(pages.begin, round_up(std::prev(next)->second, os::page_size()));
  if (pages.begin < pages.end) os::unlock_range(fd(), pages);
}

// A page is only ever claimed while an earlier claim still covers it, so one that is found unclaimed stays so.
bool Claims::discard_unclaimed(Segment& segment, size_t offset, size_t size) {
  const std::lock_guard lock(mutex_);
  if (is_byte_locked(fd(), kWholeByte)) return false;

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
    if (const auto claimed = os::find_other_lock(fd(), gap)) {
      gaps.insert(gaps.end(), {{gap.begin, claimed->begin}, {claimed->end, gap.end}});
      is_done = false;
    } else {
      segment.discard(gap.begin, gap.end - gap.begin);
    }
  }
  return is_done;
}

void discard_unclaimed_pages(const SegmentPtr& segment, size_t offset, size_t size) {
  Claims& claims = *segment->claims();
  if (!segment->sees_all_claims() || claims.discard_unclaimed(*segment, offset, size) || claims.is_empty()) return;
  auto& still_claimed = process_local<StillClaimed>();
  {
    const std::lock_guard lock(still_claimed.mutex);
    still_claimed.segments.insert(segment);
  }
  schedule_upkeep(discard_unclaimed_again);
}

}  // namespace tensorspan
