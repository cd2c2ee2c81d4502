#include <algorithm>
#include <bit>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "core/base/error.h"
#include "core/base/round.h"
#include "core/cuda/context.h"
#include "core/cuda/device.h"
#include "core/cuda/memory.h"
#include "core/memory/pool.h"
#include "core/memory/upkeep.h"

// Allocating and freeing through the driver take milliseconds, and a peer maps each segment anew. So a segment is cut
// into slots of one size, which are reused.
namespace tensorspan::cuda {
namespace {

constexpr size_t kAlignment = 512;
constexpr size_t kPage = size_t{2} << 20;
/// A segment that is larger than this has one slot.
constexpr size_t kMostShared = size_t{32} << 20;
constexpr size_t kFewSlots = 8;

/// Eight sizes to each doubling, so at most an eighth is wasted, and never more than a page.
size_t slot_size_for(size_t size) { return round_up(size, std::clamp(std::bit_floor(size) / 8, kAlignment, kPage)); }

size_t segment_size_for(size_t slot_size) {
  return slot_size * std::clamp<size_t>(kMostShared / slot_size, 1, kFewSlots);
}

struct Slab {
  DeviceSegmentPtr segment;
  size_t slot_size = 0;
  std::vector<size_t> free_offsets;
  /// The trims in a row that have found it wholly free.
  int age = 0;

  size_t slots() const { return segment->size() / slot_size; }
};
using SlabPtr = std::shared_ptr<Slab>;

struct Slot {
  SlabPtr slab;
  size_t offset;
};

class Cache {
 public:
  std::optional<Slot> take(int device, size_t slot_size) {
    const std::lock_guard lock(mutex_);
    const auto entry = with_room_.lower_bound({device, slot_size});
    if (entry == with_room_.end() || entry->first > Key{device, slot_size + slot_size / 8}) return std::nullopt;
    Slot slot{entry->second, entry->second->free_offsets.back()};
    slot.slab->free_offsets.pop_back();
    slot.slab->age = 0;
    if (slot.slab->free_offsets.empty()) with_room_.erase(entry);
    free_bytes_ -= slot.slab->slot_size;
    return slot;
  }

  /// Takes the first slot of a new segment, and keeps the rest.
  Slot add(DeviceSegmentPtr segment, size_t slot_size) {
    const auto slab = std::make_shared<Slab>(Slab{std::move(segment), slot_size, {}});
    slab->free_offsets.reserve(slab->slots());
    for (size_t index = slab->slots(); --index > 0;) put_back({slab, index * slot_size});
    return {slab, 0};
  }

  void put_back(const Slot& slot) {
    Slab& slab = *slot.slab;
    const std::lock_guard lock(mutex_);
    if (slab.free_offsets.empty()) with_room_.emplace(Key{slab.segment->device(), slab.slot_size}, slot.slab);
    slab.free_offsets.push_back(slot.offset);
    free_bytes_ += slab.slot_size;
  }

  /// Drops the segments that have been free for long enough, and returns whether younger ones remain.
  bool trim(int idle_trims) {
    bool has_younger = false;
    // They end after the lock has, since a segment's dependents take locks of their own.
    std::vector<SlabPtr> dropped;
    const std::lock_guard lock(mutex_);
    std::erase_if(with_room_, [&](const auto& entry) {
      Slab& slab = *entry.second;
      if (slab.free_offsets.size() < slab.slots()) return false;
      if (++slab.age < idle_trims) {
        has_younger = true;
        return false;
      }
      dropped.push_back(entry.second);
      free_bytes_ -= slab.slots() * slab.slot_size;
      return true;
    });
    return has_younger;
  }

  uint64_t free_bytes() {
    const std::lock_guard lock(mutex_);
    return free_bytes_;
  }

 private:
  /// A device and a slot size.
  using Key = std::pair<int, size_t>;

  std::mutex mutex_;
  std::multimap<Key, SlabPtr> with_room_;
  uint64_t free_bytes_ = 0;
};

Cache& cache() { return process_local<Cache>(); }

void release(const Slot& slot) {
  cache().put_back(slot);
  schedule_upkeep([] { return cache().trim(Pool::kIdleTrims); });
}

class SlotStorage final : public DeviceStorage {
 public:
  SlotStorage(Slot slot, size_t size) : DeviceStorage(slot.slab->segment, slot.offset, size), slot_(std::move(slot)) {}
  ~SlotStorage() override {
    if (is_inherited()) return;
    if (is_exposed()) {
      release_after_work(device(), [slot = std::move(slot_)] { release(slot); });
    } else {
      release(slot_);
    }
  }

 private:
  Slot slot_;
};

struct NoBytes final : DeviceStorage {
  explicit NoBytes(int device) : DeviceStorage(device, 0, 0) {}
};

std::optional<Slot> find_slot(int device, size_t slot_size, size_t segment_size) {
  if (std::optional<Slot> slot = cache().take(device, slot_size)) return slot;
  DeviceSegmentPtr segment = DeviceSegment::create(device, segment_size);
  if (!segment) return std::nullopt;
  return cache().add(std::move(segment), slot_size);
}

[[noreturn]] void fail_full(int device, size_t size) {
  const ContextGuard guard(device);
  size_t free = 0;
  size_t total = 0;
  check(driver().cuMemGetInfo_v2(&free, &total), "allocate memory");
  fail(Code::OutOfMemory, "Cannot allocate ", size, " bytes on ", device_name(device), ": ", free, " of its ", total,
       " bytes are free, and this process's tensors hold ", live_device_bytes(),
       " on GPUs. Dispose some, or move them to the CPU.");
}

}  // namespace

DeviceStoragePtr allocate_on(int device, size_t size) {
  const uint64_t capacity = device_info(device).total_bytes;
  check_not_poisoned(device);
  if (size == 0) return std::make_shared<NoBytes>(device);
  if (size > capacity) {
    fail(Code::OutOfMemory, "Cannot allocate ", size, " bytes on ", device_name(device), ": it has ", capacity, ".");
  }
  const size_t slot_size = slot_size_for(size);
  std::optional<Slot> slot = find_slot(device, slot_size, segment_size_for(slot_size));
  if (!slot) {
    empty_cache();
    slot = find_slot(device, slot_size, slot_size);
  }
  if (!slot) fail_full(device, size);
  return DeviceStorage::make<SlotStorage>(std::move(*slot), size);
}

void empty_cache() {
  finish_releases();
  cache().trim(0);
  finish_releases();
}

DeviceStats device_stats() { return {live_device_bytes(), cache().free_bytes()}; }

}  // namespace tensorspan::cuda
