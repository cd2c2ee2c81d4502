#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <mutex>
#include <set>
#include <tuple>
#include <vector>

#include "core/memory/segment.h"
#include "core/memory/storage.h"

namespace tensorspan {

/// Sub-allocates from a few large segments. Touching fresh shared memory costs ten times as much as filling it, so
/// freed pages stay resident for reuse until they have been idle for a few calls of `trim`. Thread-safe.
class Pool {
  struct Arena;

 public:
  static constexpr size_t kAlignment = 64;
  /// Residency is tracked in chunks of this size. An allocation at least this large owns whole pages.
  static constexpr size_t kChunk = size_t{64} << 10;
  /// Segments are sparse, so their size costs address space alone.
  static constexpr size_t kMinSegment = size_t{256} << 20;
  /// A chunk goes back to the system once this many calls of `trim` in a row have found it free.
  static constexpr uint8_t kIdleTrims = 3;

  struct Lease {
    Arena* arena;
    size_t offset;
    size_t size;
    const SegmentPtr& segment() const { return arena->segment; }
  };

  explicit Pool(os::Backing backing = configured_backing()) : backing_(backing) {}

  /// At least `size` bytes; `size` is not 0.
  Lease acquire(size_t size, Fill fill);
  /// Returns true when `trim` had nothing to do before, and so must be scheduled.
  bool release(const Lease& lease);
  /// Gives back the chunks that `idle_trims` calls in a row have found free, and returns whether a later call may give
  /// back more. Where the system cannot release pages, it gives back each segment that has only such chunks.
  bool trim(uint8_t idle_trims = kIdleTrims);
  size_t pooled_bytes();

 private:
  struct Arena {
    SegmentPtr segment;
    /// Offset to length. Neighbours are merged.
    std::map<size_t, size_t> free;
    /// For each chunk: 0 when it has no pages, else 1 plus the trims that have found it free.
    std::vector<uint8_t> age;
  };
  struct Run {
    SegmentPtr segment;
    size_t first_chunk;
    size_t end_chunk;
  };

  Lease carve(size_t size, size_t alignment);
  bool reserve(const Lease& lease);
  Arena& grow(size_t size);
  void add_free(Arena& arena, size_t offset, size_t size);
  void remove_free(Arena& arena, size_t offset, size_t size);
  void put_back(const Lease& lease);
  std::vector<Run> age_free_chunks(uint8_t idle_trims, bool& has_younger);
  void discard(const Run& run, uint8_t idle_trims);
  void drop_unused_arenas(uint8_t idle_trims);

  const os::Backing backing_;
  std::mutex mutex_;
  std::list<Arena> arenas_;
  std::set<std::tuple<size_t, Arena*, size_t>> free_by_size_;
  size_t resident_chunks_ = 0;
  size_t leased_bytes_ = 0;
  bool needs_trim_ = false;
};

/// This process's pool.
Pool& pool();

/// Has this process's pool trimmed in the background, until no free memory is resident.
void schedule_trim();

/// Returns a lease to this process's pool, and sees to it that the pages go back to the system if they stay idle.
void release_to_pool(const Pool::Lease& lease);

}  // namespace tensorspan
