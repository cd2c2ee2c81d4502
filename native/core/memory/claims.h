#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <set>

#include "core/os/descriptor.h"

// A claim says that some process uses certain pages of a segment. Claims let a block outlive the process that counted
// its holds. A claim is a lock from os/range_locks.h, which ends when the last process that has its descriptor does.
// A system without such locks counts claims instead, as claim_counts.h describes.
namespace tensorspan {

class Segment;

/// Claims the pages that the range touches, for as long as `fd` is open anywhere. `fd` is from `os::open_lock_owner`.
/// Throws `Code::System`, as the next two do.
void claim_range(int fd, size_t offset, size_t size);
/// Keeps every page from being discarded. A segment's maker does this, and gives its peers the same descriptor.
void claim_whole(int fd);
/// Opens a segment of snapshots afresh, with a claim that stands for the peer `borrower_id` and its forked children.
/// The id is below 2^62. The result is empty when the system cannot do this, and the segment's own descriptor serves.
Descriptor open_for_borrower(const Segment& segment, uint64_t borrower_id);

/// Whether the range has a claim, other than those that this process made for itself.
bool is_range_claimed(const Segment& segment, size_t offset, size_t size);
/// Whether the peer `borrower_id`, or a child that it forked, may still map this range of a segment of snapshots.
bool is_claimed_by_borrower(const Segment& segment, size_t offset, size_t size, uint64_t borrower_id);

/// One descriptor of a segment, and the blocks that this process has claimed on it. Thread-safe.
class Claims {
 public:
  /// For the blocks that go to a peer which may outlive this process, and which is sent `fd()`. The claims that are
  /// left when the result is destroyed stay, and are the peer's. Throws `Code::System` or `Code::Unsupported`.
  static std::shared_ptr<Claims> open_for_peer(const Segment& segment);

  explicit Claims(Descriptor file) : file_(std::move(file)) {}

  int fd() const { return file_.get(); }
  bool is_empty();

  /// Throws `Code::System`.
  void add(const Segment& segment, size_t offset, size_t size);
  /// Undoes one `add`. A page that the block shares with another stays claimed.
  void remove(const Segment& segment, size_t offset, size_t size);

  /// Discards the pages that the range touches and that nobody claims. Call it only on `segment.claims()`. False when
  /// another process claims some of the pages.
  bool discard_unclaimed(Segment& segment, size_t offset, size_t size);

 private:
  Descriptor file_;
  std::mutex mutex_;
  /// The start and end of each block that is locked. Two blocks are either the same or disjoint.
  std::multiset<std::pair<size_t, size_t>> blocks_;
};

/// Discards the pages of a peer's segment that the range touches and that nobody claims. While this process claims part
/// of the segment it goes on looking, since a process that is killed discards nothing. Thread-safe.
void discard_unclaimed_pages(const std::shared_ptr<Segment>& segment, size_t offset, size_t size);

}  // namespace tensorspan
