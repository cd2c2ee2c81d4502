#include "core/cuda/pins.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "core/base/round.h"
#include "core/cuda/constants.h"
#include "core/cuda/context.h"
#include "core/cuda/device.h"
#include "core/memory/block.h"
#include "core/memory/pinned.h"
#include "core/memory/pool.h"
#include "core/memory/upkeep.h"
#include "core/os/memory_use.h"

namespace tensorspan::cuda {
namespace {

constexpr size_t kLeastPinned = size_t{4} << 20;
static_assert(kLeastPinned >= Pool::kChunk, "A pinned block must own whole pages.");
/// In seconds without a copy. A range whose tensor is gone is unpinned sooner, so that the pool can discard it.
constexpr int kLongestIdle = 30;

struct Pin {
  /// Keeps the range mapped.
  SegmentPtr segment;
  std::byte* begin;
  std::byte* end;
  int device;
  int age = 0;
  /// The driver would not unpin it, so its pages stay for good.
  bool is_stuck = false;

  size_t size() const { return static_cast<size_t>(end - begin); }
};
using PinPtr = std::shared_ptr<Pin>;

struct Pins {
  std::atomic<bool> is_allowed{false};
  /// Held across the driver's calls, and by whoever changes anything here or takes a hold.
  std::mutex changing;
  /// Held only to read or write `by_end`, since the pool asks under its own lock.
  std::mutex mutex;
  std::map<const std::byte*, PinPtr> by_end;
  size_t pinned_bytes = 0;
};

Pins& pins() { return process_local<Pins>(); }

void unpin(Pin& pin) {
  pin.is_stuck = !try_in_context(pin.device, [&] { check(driver().cuMemHostUnregister(pin.begin), "unpin memory"); });
  if (pin.is_stuck) return;
  pins().pinned_bytes -= pin.size();
  const std::lock_guard lock(pins().mutex);
  pins().by_end.erase(pin.end);
  schedule_trim();
}

bool unpin_idle() {
  const std::unique_lock changing(pins().changing, std::try_to_lock);
  if (!changing) return true;
  std::vector<PinPtr> idle;
  for (const auto& [end, pin] : pins().by_end) {
    pin->age = pin.use_count() > 1 ? 0 : pin->age + 1;
    if (pin->is_stuck || pin->age < Pool::kIdleTrims) continue;
    const BlockPtr block = find_block(pin->begin, 1);
    if (pin->age >= kLongestIdle || !block || block->size() < kLeastPinned) idle.push_back(pin);
  }
  for (const PinPtr& pin : idle) unpin(*pin);
  return std::ranges::any_of(pins().by_end, [](const auto& entry) { return !entry.second->is_stuck; });
}

/// Null when the driver refuses, as it may in a sandbox, or when the system would be left too little to page.
PinPtr add_pin(int device, const SegmentPtr& segment, std::byte* begin, std::byte* end) {
  const auto pin = std::make_shared<Pin>(Pin{segment, begin, end, device});
  if (pins().pinned_bytes + pin->size() > os::machine_memory() / 4) return nullptr;
  const ContextGuard guard(device);
  if (driver().cuMemHostRegister_v2(begin, pin->size(), kPortable) != kSuccess) return nullptr;
  pins().pinned_bytes += pin->size();
  const std::lock_guard lock(pins().mutex);
  pins().by_end.emplace(end, pin);
  schedule_upkeep(unpin_idle);
  return pin;
}

}  // namespace

void allow_pinning() {
  pinned_check = is_pinned;
  pins().is_allowed = true;
}

std::vector<PinnedPiece> pin(int device, Storage& storage, std::span<std::byte> bytes) {
  const Block* const block = storage.as_block();
  if (bytes.size() < kLeastPinned || block == nullptr || !block->segment()->is_own()) return {};
  if (!pins().is_allowed || !device_info(device).can_register) return {};

  std::byte* const base = block->segment()->base();
  std::byte* const end = bytes.data() + bytes.size();
  std::byte* const pages_end = base + round_up(static_cast<size_t>(end - base), os::page_size());
  std::vector<PinnedPiece> pieces;
  const std::lock_guard changing(pins().changing);
  for (std::byte* at = bytes.data(); at < end;) {
    const auto next = pins().by_end.upper_bound(at);
    PinPtr found = next == pins().by_end.end() ? nullptr : next->second;
    if (!found || found->begin > at) {
      std::byte* const page = at - static_cast<size_t>(at - base) % os::page_size();
      found = add_pin(device, block->segment(), page, found ? std::min(found->begin, pages_end) : pages_end);
      if (!found) return {};
    }
    found->age = 0;
    std::byte* const stop = std::min(found->end, end);
    pieces.push_back({{at, stop}, std::move(found)});
    at = stop;
  }
  return pieces;
}

bool is_pinned(std::span<const std::byte> bytes) {
  const std::lock_guard lock(pins().mutex);
  const auto next = pins().by_end.upper_bound(bytes.data());
  return next != pins().by_end.end() && next->second->begin < bytes.data() + bytes.size();
}

}  // namespace tensorspan::cuda
