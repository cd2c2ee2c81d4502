#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <set>

#include "core/os/descriptor.h"

// A claim is a read lock on pages of a segment's file, which says that some process uses them. The lock belongs to an
// open file description, so it lasts while any process, forked child or unread message has that description, and ends
// with the last of them however they end. Claims let a block outlive the process that counted its holds.
namespace tensorspan {

class Segment;

/// Another description of the same file, with no locks. Empty where /proc is missing or no descriptor is left.
Descriptor reopen(int fd);

/// Claims the pages that the range touches. Throws `Code::System`, as the next two do.
void claim_range(int fd, size_t offset, size_t size);
/// Keeps every page from being discarded. A segment's maker does this, and gives its peers the same description.
void claim_whole(int fd);
/// Stands for the process `borrower_id`, which is below 2^62, and for its forked children.
void claim_as_borrower(int fd, uint64_t borrower_id);

/// These two ask about descriptions other than that of `fd`.
bool is_range_claimed(int fd, size_t offset, size_t size);
bool is_claimed_by_borrower(int fd, uint64_t borrower_id);

/// One description of a segment's file, and the blocks that this process has claimed on it. Thread-safe.
class Claims {
 public:
  explicit Claims(Descriptor file) : file_(std::move(file)) {}

  int fd() const { return file_.get(); }
  bool is_empty();

  /// Throws `Code::System`.
  void add(size_t offset, size_t size);
  /// Undoes one `add`. A page that the block shares with another stays claimed.
  void remove(size_t offset, size_t size);

  /// For `segment`'s own claims: discards the pages that the range touches and that nobody claims. False when another
  /// description claims some of them.
  bool discard_unclaimed(Segment& segment, size_t offset, size_t size);

 private:
  Descriptor file_;
  std::mutex mutex_;
  /// The start and end of each block. Two blocks are either the same or disjoint.
  std::multiset<std::pair<size_t, size_t>> blocks_;
};

/// Discards the pages of a peer's segment that the range touches and that nobody claims. While this process claims part
/// of the segment it goes on looking, since a process that is killed discards nothing. Thread-safe.
void sweep(const std::shared_ptr<Segment>& segment, size_t offset, size_t size);

}  // namespace tensorspan
