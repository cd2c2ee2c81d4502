#pragma once

#include <atomic>
#include <mutex>
#include <span>
#include <vector>

#include "core/memory/pool.h"

// A snapshot holds what a host has read from a checkpoint. It lies in a segment, as a shared block does, but peers map
// it copy-on-write, so all processes read one copy and none sees another's write. Snapshots have a pool of their own,
// in which each allocation has whole pages.
namespace tensorspan {

/// The pages of one large snapshot, or of several small ones: the unit that is lent to peers. It is no `Block`, so that
/// nothing finds it by its address and takes it for shared memory. Thread-safe.
class SnapshotPages final : public Storage {
 public:
  explicit SnapshotPages(const Pool::Lease& lease);
  ~SnapshotPages() override;

  const SegmentPtr& segment() const { return lease_.segment(); }
  size_t offset() const { return lease_.offset; }

  /// Whether the peer `borrower_id`, or a child that it forked, may still map these pages.
  bool is_mapped_by(uint64_t borrower_id) const {
    return is_claimed_by_borrower(*segment(), offset(), size(), borrower_id);
  }

  /// Keeps this process's later writes out of the segment. The address and the values stay.
  void make_copy_on_write();

 private:
  Pool::Lease lease_;
  std::mutex mutex_;
  bool is_copy_on_write_ = false;
  ForkDetector fork_detector_;
};

/// The bytes of one tensor. Until it has been lent, its maker writes to the segment itself, which takes no more memory.
class Snapshot final : public Storage {
 public:
  Snapshot(std::shared_ptr<SnapshotPages> pages, size_t offset, size_t size)
      : Storage(pages->data() + offset, size), pages_(std::move(pages)) {}

  void expose() override;
  const Storage* as_unchanged_file() const override { return may_have_changed_ ? nullptr : this; }

  const std::shared_ptr<SnapshotPages>& pages() const { return pages_; }
  /// Call it before a peer is told where the bytes are.
  void mark_lent() { is_lent_ = true; }

 private:
  std::shared_ptr<SnapshotPages> pages_;
  std::atomic<bool> is_lent_{false};
  std::atomic<bool> may_have_changed_{false};
};

/// One storage for each size, aligned to 64 bytes, for the caller to fill. Small ones share pages. Thread-safe.
std::vector<StoragePtr> allocate_snapshots(std::span<const size_t> sizes);

/// Memory that crosses to a peer as `model` does: shared, a snapshot, or else private. Thread-safe.
StoragePtr allocate_like(Storage& model, size_t size);

Pool& snapshot_pool();

/// A peer's snapshot as the receiver sees it: a copy-on-write mapping of `block`, which it holds. Where no mapping can
/// be had, a counted copy. Thread-safe.
StoragePtr map_snapshot(const std::shared_ptr<Block>& block);

}  // namespace tensorspan
