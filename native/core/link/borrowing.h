#pragma once

#include <atomic>
#include <memory>

#include "core/link/pending_notices.h"
#include "core/memory/block.h"

namespace tensorspan {

/// The holds that this process has on one block of a peer's. It is a base of the storages that stand for such blocks.
/// The lender is known by the queue of the notices that go to it.
class Borrowing {
 public:
  /// Null unless `storage` is borrowed.
  static Borrowing* of(Storage& storage);
  /// Null unless `storage` is borrowed from `lender`.
  static Borrowing* from(Storage& storage, const PendingNotices& lender);

  void add_hold() { ++holds_; }
  void add_return() { ++returns_; }
  /// Tells the lender that this block stays in use after the end of the frames.
  void keep();
  /// Has the block's release say that another process claims the block.
  void mark_claimed() { is_claimed_ = true; }
  /// If the device block `storage` is borrowed, tells its lender that the process `recipient` has it too. For
  /// `may_wait`, see `PendingNotices::report_recipient`.
  static void pass_on(Storage& storage, os::ProcessId recipient, bool may_wait);

 protected:
  Borrowing(std::shared_ptr<PendingNotices> lender, uint64_t segment, uint64_t offset)
      : lender_(std::move(lender)), segment_id_(segment), block_offset_(offset) {}
  ~Borrowing() = default;

  PendingNotices& lender() const { return *lender_; }
  /// The notice that gives up all the holds.
  wire::Notice last_notice() const;

 private:
  std::shared_ptr<PendingNotices> lender_;
  uint64_t segment_id_;
  uint64_t block_offset_;
  std::atomic<uint64_t> holds_{1};
  std::atomic<uint64_t> returns_{0};
  std::atomic<bool> is_kept_{false};
  std::atomic<bool> is_claimed_{false};
  std::atomic<os::ProcessId> last_recipient_{-1};
};

/// A peer's block, valid for as long as this object holds it.
class BorrowedBlock final : public Block, public Borrowing {
 public:
  BorrowedBlock(const SegmentPtr& segment, size_t offset, size_t size, std::shared_ptr<PendingNotices> lender)
      : Block(segment, offset, size), Borrowing(std::move(lender), segment->id(), offset) {}
  ~BorrowedBlock() override;
};

}  // namespace tensorspan
