#include "core/memory/snapshot.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/base/round.h"
#include "core/memory/block.h"
#include "core/memory/counters.h"
#include "core/memory/private.h"
#include "core/memory/stats.h"
#include "core/memory/upkeep.h"

namespace tensorspan {
namespace {

/// From this size a snapshot has pages to itself, and rounding up wastes little.
constexpr size_t kSmallestUnpacked = size_t{32} << 10;
/// The most that one small snapshot keeps alive. A peer needs one mapping for each such run.
constexpr size_t kMostPacked = size_t{256} << 10;
/// Leaves the rest of the process most of the kernel's 65,000 mappings.
constexpr size_t kMostSnapshotViews = 16384;

std::atomic<size_t> snapshot_view_count{0};

struct SnapshotPool {
  Pool pool;
};

std::shared_ptr<SnapshotPages> allocate_snapshot_pages(size_t size) {
  return std::make_shared<SnapshotPages>(snapshot_pool().acquire(round_up(size, os::page_size()), Fill::None));
}

class SnapshotView final : public Storage {
 public:
  SnapshotView(BlockPtr block, std::byte* base) : Storage(base, block->size()), block_(std::move(block)) {
    ++snapshot_view_count;
  }
  ~SnapshotView() override {
    os::unmap({data(), size()});
    --snapshot_view_count;
  }

 private:
  BlockPtr block_;
};

}  // namespace

Pool& snapshot_pool() { return process_local<SnapshotPool>().pool; }

SnapshotPages::SnapshotPages(const Pool::Lease& lease)
    : Storage(lease.segment()->base() + lease.offset, lease.size), lease_(lease) {
  counters().live_bytes += size();
}

SnapshotPages::~SnapshotPages() {
  if (fork_detector_.inherited()) return;
  counters().live_bytes -= size();
  // Pages that stay copy-on-write would hide the next snapshot from peers, so they are never used again.
  if (is_copy_on_write_ && !segment()->remap(offset(), size())) return;
  if (snapshot_pool().release(lease_)) schedule_upkeep([] { return snapshot_pool().trim(); });
}

void SnapshotPages::make_copy_on_write() {
  const std::lock_guard lock(mutex_);
  if (is_copy_on_write_) return;
  if (os::map_file(segment()->fd(), offset(), size(), os::Writes::CopyOnWrite, data()) == nullptr) {
    fail(Code::OutOfMemory, "Cannot make a loaded tensor writable: this process has too many mappings. Take a ",
         "clone() of it, or raise vm.max_map_count.");
  }
  is_copy_on_write_ = true;
}

void Snapshot::expose() {
  if (may_have_changed_) return;
  if (is_lent_) pages_->make_copy_on_write();
  may_have_changed_ = true;
}

std::vector<StoragePtr> allocate_snapshots(std::span<const size_t> sizes) {
  std::vector<StoragePtr> storages(sizes.size());
  std::vector<size_t> packed;
  size_t packed_size = 0;
  const auto flush = [&] {
    if (packed.empty()) return;
    const auto pages = allocate_snapshot_pages(std::exchange(packed_size, 0));
    size_t offset = 0;
    for (const size_t at : packed) {
      storages[at] = std::make_shared<Snapshot>(pages, offset, sizes[at]);
      offset += round_up(sizes[at], Pool::kAlignment);
    }
    packed.clear();
  };
  for (size_t at = 0; at < sizes.size(); ++at) {
    if (sizes[at] == 0) {
      storages[at] = allocate(0);
    } else if (sizes[at] >= kSmallestUnpacked) {
      storages[at] = std::make_shared<Snapshot>(allocate_snapshot_pages(sizes[at]), 0, sizes[at]);
    } else {
      if (packed_size + sizes[at] > kMostPacked) flush();
      packed.push_back(at);
      packed_size += round_up(sizes[at], Pool::kAlignment);
    }
  }
  flush();
  return storages;
}

StoragePtr allocate_like(Storage& model, size_t size) {
  if (dynamic_cast<Snapshot*>(&model) != nullptr) return allocate_snapshots({&size, 1})[0];
  return model.as_block() != nullptr ? allocate(size) : allocate_private(size);
}

StoragePtr map_snapshot(const BlockPtr& block) {
  if (snapshot_view_count < kMostSnapshotViews) {
    // The mapping is writable, because PyTorch writes whatever the flags say.
    std::byte* const base =
        os::map_file(block->segment()->fd(), block->offset(), block->size(), os::Writes::CopyOnWrite);
    if (base != nullptr) return std::make_shared<SnapshotView>(block, base);
  }
  StoragePtr copy = allocate_private(block->size());
  std::copy_n(block->data(), block->size(), copy->data());
  count_copy(block->size());
  return copy;
}

}  // namespace tensorspan
