#include "core/memory/pool.h"

#include <algorithm>
#include <cstring>

#include "core/base/error.h"
#include "core/base/poison.h"
#include "core/base/round.h"
#include "core/memory/block.h"
#include "core/memory/pinned.h"
#include "core/memory/upkeep.h"
#include "core/os/features.h"
#include "core/os/memory_use.h"

namespace tensorspan {
namespace {

constexpr size_t kMaxSegmentGrowth = size_t{16} << 30;
/// Discarding holds the pool's lock, so it goes in steps that take about a millisecond.
constexpr size_t kChunksPerDiscard = 128;

/// Whether a chunk of this age has been free for long enough to go back to the system.
bool is_idle_age(uint8_t age, uint8_t idle_trims) { return age > std::max<uint8_t>(idle_trims, 1); }

/// A GPU would go on using pinned pages after they were given back. Unpinning schedules another trim.
bool has_pinned_bytes(std::span<const std::byte> bytes) {
  const auto check = pinned_check.load();
  return check != nullptr && check(bytes);
}

class PoolBlock final : public Block {
 public:
  PoolBlock(const Pool::Lease& lease, size_t size) : Block(lease.segment(), lease.offset, size), lease_(lease) {
    poison(data() + size, lease.size - size);
  }
  ~PoolBlock() override {
    if (unlist()) release_to_pool(lease_);
  }

 private:
  Pool::Lease lease_;
};

}  // namespace

Pool& pool() { return process_local<Pool>(); }

void schedule_trim() {
  schedule_upkeep([] { return pool().trim(); });
}

void release_to_pool(const Pool::Lease& lease) {
  if (pool().release(lease)) schedule_trim();
}

StoragePtr allocate(size_t size, Fill fill) {
  if (size == 0) return Block::empty();
  return Block::make<PoolBlock>(pool().acquire(size, fill), size);
}

Pool::Lease Pool::acquire(size_t size, Fill fill) {
  if (size > os::machine_memory()) {
    fail(Code::OutOfMemory, "Cannot allocate ", size, " bytes: this machine has ", os::machine_memory(), ".");
  }
  const size_t alignment = size >= kChunk ? os::page_size() : kAlignment;
  std::unique_lock lock(mutex_);
  Lease lease = carve(round_up(size, alignment), alignment);
  if (!reserve(lease)) {
    lock.unlock();
    trim(0);
    lock.lock();
    lease = carve(lease.size, alignment);
    if (!reserve(lease)) fail_shm_full(size);
  }
  leased_bytes_ += lease.size;

  const size_t end = lease.offset + lease.size;
  size_t dirty_begin = end;
  size_t dirty_end = lease.offset;
  for (size_t chunk = lease.offset / kChunk; chunk * kChunk < end; ++chunk) {
    if (std::exchange(lease.arena->age[chunk], 1) == 0) {
      ++resident_chunks_;
    } else {
      dirty_begin = std::min(dirty_begin, std::max(chunk * kChunk, lease.offset));
      dirty_end = std::min((chunk + 1) * kChunk, end);
    }
  }
  lock.unlock();
  unpoison(lease.segment()->base() + lease.offset, lease.size);
  if (fill == Fill::Zero && dirty_begin < dirty_end) {
    std::memset(lease.segment()->base() + dirty_begin, 0, dirty_end - dirty_begin);
  }
  return lease;
}

Pool::Lease Pool::carve(size_t size, size_t alignment) {
  auto best = free_by_size_.lower_bound({size, nullptr, 0});
  if (best != free_by_size_.end()) {
    const auto [length, arena, offset] = *best;
    if (round_up(offset, alignment) + size > offset + length) {
      best = free_by_size_.lower_bound({size + alignment, nullptr, 0});
    }
  }
  if (best == free_by_size_.end()) {
    Arena& fresh = grow(size);
    best = free_by_size_.find({fresh.segment->size(), &fresh, 0});
  }
  const auto [length, arena, offset] = *best;
  const size_t start = round_up(offset, alignment);
  const size_t rest = offset + length - start - size;
  if (rest == 0) {
    remove_free(*arena, offset, length);
  } else {
    // The range's own nodes serve for what is left of it.
    auto by_offset = arena->free.extract(offset);
    auto by_size = free_by_size_.extract(best);
    by_offset.key() = start + size;
    by_offset.mapped() = rest;
    by_size.value() = {rest, arena, start + size};
    arena->free.insert(std::move(by_offset));
    free_by_size_.insert(std::move(by_size));
  }
  add_free(*arena, offset, start - offset);
  return {arena, start, size};
}

/// When this returns false, the lease is back in the pool. Only /dev/shm has a size that can run out before memory
/// does.
bool Pool::reserve(const Lease& lease) {
  if (backing_ != os::Backing::Shm) return true;
  const size_t first = lease.offset / kChunk;
  const size_t end = round_up(lease.offset + lease.size, kChunk) / kChunk;
  const uint8_t* age = lease.arena->age.data();
  if (std::find(age + first, age + end, 0) == age + end) return true;
  if (lease.segment()->reserve(first * kChunk, (end - first) * kChunk)) return true;
  put_back(lease);
  return false;
}

Pool::Arena& Pool::grow(size_t size) {
  size_t mapped = 0;
  for (const Arena& arena : arenas_) mapped += arena.segment->size();
  // Doubling keeps the number of descriptors and mappings logarithmic in the memory used.
  const size_t length = std::max<size_t>(round_up(size, kChunk), std::clamp(mapped, kMinSegment, kMaxSegmentGrowth));
  Arena& arena =
      arenas_.emplace_back(Arena{Segment::create(length, backing_), {}, std::vector<uint8_t>(length / kChunk)});
  add_free(arena, 0, length);
  return arena;
}

void Pool::add_free(Arena& arena, size_t offset, size_t size) {
  if (size == 0) return;
  arena.free.emplace(offset, size);
  free_by_size_.emplace(size, &arena, offset);
}

void Pool::remove_free(Arena& arena, size_t offset, size_t size) {
  arena.free.erase(offset);
  free_by_size_.erase({size, &arena, offset});
}

void Pool::put_back(const Lease& lease) {
  Arena& arena = *lease.arena;
  size_t begin = lease.offset;
  size_t end = begin + lease.size;
  if (const auto next = arena.free.find(end); next != arena.free.end()) {
    const auto [offset, length] = *next;
    remove_free(arena, offset, length);
    end += length;
  }
  if (const auto after = arena.free.lower_bound(begin); after != arena.free.begin()) {
    const auto [offset, length] = *std::prev(after);
    if (offset + length == begin) {
      remove_free(arena, offset, length);
      begin = offset;
    }
  }
  add_free(arena, begin, end - begin);
}

bool Pool::release(const Lease& lease) {
  poison(lease.segment()->base() + lease.offset, lease.size);
  const std::lock_guard lock(mutex_);
  leased_bytes_ -= lease.size;
  put_back(lease);
  return !std::exchange(needs_trim_, true);
}

bool Pool::trim(uint8_t idle_trims) {
  bool has_younger = false;
  for (const Run& run : age_free_chunks(idle_trims, has_younger)) discard(run, idle_trims);
  drop_unused_arenas(idle_trims);
  return has_younger;
}

/// Returns the runs of chunks that have now been idle for long enough.
std::vector<Pool::Run> Pool::age_free_chunks(uint8_t idle_trims, bool& has_younger) {
  std::vector<Run> runs;
  const std::lock_guard lock(mutex_);
  for (Arena& arena : arenas_) {
    for (const auto& [offset, length] : arena.free) {
      for (size_t chunk = round_up(offset, kChunk) / kChunk; (chunk + 1) * kChunk <= offset + length; ++chunk) {
        uint8_t& age = arena.age[chunk];
        if (age == 0) continue;
        if (age <= kIdleTrims) ++age;
        if (age <= idle_trims) {
          has_younger = true;
        } else if (!runs.empty() && runs.back().segment == arena.segment && runs.back().end_chunk == chunk &&
                   chunk - runs.back().first_chunk < kChunksPerDiscard) {
          ++runs.back().end_chunk;
        } else {
          runs.push_back({arena.segment, chunk, chunk + 1});
        }
      }
    }
  }
  needs_trim_ = has_younger;
  return runs;
}

void Pool::discard(const Run& run, uint8_t idle_trims) {
  const std::lock_guard lock(mutex_);
  const auto arena = std::ranges::find(arenas_, run.segment, &Arena::segment);
  if (arena == arenas_.end()) return;
  // Since the run was found, `acquire` may have set ages back to 1, or another trim to 0.
  const auto is_idle = [&](uint8_t age) { return is_idle_age(age, idle_trims); };
  uint8_t* const ages = arena->age.data();
  uint8_t* const stop = ages + run.end_chunk;
  for (uint8_t* begin = ages + run.first_chunk; (begin = std::find_if(begin, stop, is_idle)) != stop;) {
    uint8_t* const end = std::find_if_not(begin, stop, is_idle);
    const auto count = static_cast<size_t>(end - begin);
    const size_t offset = static_cast<size_t>(begin - ages) * kChunk;
    if (!has_pinned_bytes({run.segment->base() + offset, count * kChunk}) &&
        run.segment->discard(offset, count * kChunk)) {
      std::fill(begin, end, 0);
      resident_chunks_ -= count;
    }
    begin = end;
  }
}

void Pool::drop_unused_arenas(uint8_t idle_trims) {
  const bool keeps_idle_pages = !os::has(os::Feature::PageRelease);
  const auto is_unused = [&](uint8_t age) { return age == 0 || (keeps_idle_pages && is_idle_age(age, idle_trims)); };
  const std::lock_guard lock(mutex_);
  for (auto arena = arenas_.begin(); arena != arenas_.end();) {
    const Segment& segment = *arena->segment;
    if (!std::ranges::all_of(arena->age, is_unused)) {
      ++arena;
      continue;
    }
    const size_t resident = arena->age.size() - static_cast<size_t>(std::ranges::count(arena->age, 0));
    // An empty first segment stays, or a program that allocates now and then would make a segment each time.
    if (resident == 0 ? arena == arenas_.begin() : has_pinned_bytes({segment.base(), segment.size()})) {
      ++arena;
      continue;
    }
    resident_chunks_ -= resident;
    remove_free(*arena, 0, segment.size());
    arena = arenas_.erase(arena);
  }
}

size_t Pool::pooled_bytes() {
  const std::lock_guard lock(mutex_);
  return resident_chunks_ * kChunk - leased_bytes_;
}

}  // namespace tensorspan
