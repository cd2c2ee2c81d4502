#include <mutex>
#include <unordered_map>

#include "core/base/error.h"
#include "core/base/round.h"
#include "core/cuda/constants.h"
#include "core/cuda/context.h"
#include "core/cuda/device.h"
#include "core/cuda/memory.h"
#include "core/memory/segment.h"
#include "core/os/identity.h"

namespace tensorspan::cuda {
namespace {

/// Legacy IPC shares whole pages of this size, so a smaller allocation would expose its neighbours.
constexpr size_t kLegacyUnit = size_t{2} << 20;

struct SegmentRegistry {
  /// Held while a peer's segment is mapped, so that two threads do not both map it.
  std::mutex opening;
  std::mutex mutex;
  std::unordered_map<uint64_t, std::weak_ptr<DeviceSegment>> by_id;

  DeviceSegmentPtr find(uint64_t id) {
    const std::lock_guard lock(mutex);
    const auto entry = by_id.find(id);
    return entry == by_id.end() ? nullptr : entry->second.lock();
  }

  void add(const DeviceSegmentPtr& segment) {
    const std::lock_guard lock(mutex);
    std::erase_if(by_id, [](const auto& entry) { return entry.second.expired(); });
    by_id[segment->id()] = segment;
  }
};

}  // namespace

DeviceSegmentPtr DeviceSegment::create(int device, size_t size) {
  const ContextGuard guard(device);
  DeviceSegmentPtr segment(new DeviceSegment(device, os::random_id(), 0));
  Status status = kSuccess;
  if (device_info(device).has_descriptors) {
    const AllocationProperties properties{.ordinal = device};
    size_t granularity = 0;
    status = driver().cuMemGetAllocationGranularity(&granularity, &properties, kLeastGranularity);
    if (status == kSuccess) {
      segment->size_ = round_up(size, granularity);
      status = driver().cuMemCreate(&segment->handle_, segment->size_, &properties, 0);
    }
    segment->is_virtual_ = status == kSuccess;
  }
  // A driver that lists descriptors may still refuse them, with any status. A poisoned context fails here again.
  if (!segment->is_virtual_ && status != kOutOfMemory) {
    segment->size_ = round_up(size, kLegacyUnit);
    Pointer base = 0;
    status = driver().cuMemAlloc_v2(&base, segment->size_);
    if (status == kSuccess) segment->base_ = base;
  }
  if (status == kOutOfMemory) return nullptr;
  check(status, "allocate memory");
  if (segment->is_virtual_) segment->map();
  process_local<SegmentRegistry>().add(segment);
  return segment;
}

DeviceSegmentPtr DeviceSegment::open(int device, Descriptor file, uint64_t id, size_t size) {
  if (!file || id == 0 || size == 0) fail(Code::Protocol, "A peer announced device memory that it did not describe.");
  const ContextGuard guard(device);
  auto& registry = process_local<SegmentRegistry>();
  const std::lock_guard opening(registry.opening);
  if (DeviceSegmentPtr mapped = registry.find(id)) return mapped;
  DeviceSegmentPtr segment(new DeviceSegment(device, id, size));
  // Unlike the export, the import takes the descriptor's value in the place of a pointer.
  void* const token = reinterpret_cast<void*>(static_cast<intptr_t>(file.get()));
  check(driver().cuMemImportFromShareableHandle(&segment->handle_, token, kPosixDescriptor), "open a peer's memory");
  segment->is_virtual_ = true;
  segment->file_ = std::move(file);
  segment->map();
  registry.add(segment);
  return segment;
}

void DeviceSegment::map() {
  Pointer base = 0;
  check(driver().cuMemAddressReserve(&base, size_, 0, 0, 0), "reserve addresses");
  base_ = base;
  check(driver().cuMemMap(base_, size_, 0, handle_, 0), "map memory");
  is_mapped_ = true;
  const AccessDescription access{.ordinal = device_};
  check(driver().cuMemSetAccess(base_, size_, &access, 1), "get access to memory");
}

DeviceSegment::~DeviceSegment() {
  if (fork_detector_.inherited() || (!is_virtual_ && base_ == 0)) return;
  release_later([device = device_, base = base_, size = size_, handle = handle_, is_virtual = is_virtual_,
                 is_mapped = is_mapped_] {
    const ContextGuard guard(device);
    if (!is_virtual) return check(driver().cuMemFree_v2(base), "free memory");
    if (is_mapped) driver().cuMemUnmap(base, size);
    if (base != 0) driver().cuMemAddressFree(base, size);
    check(driver().cuMemRelease(handle), "free memory");
  });
}

Descriptor DeviceSegment::descriptor() const {
  if (file_) {
    Descriptor copy = os::duplicate(file_.get());
    if (!copy) fail_system("copy the descriptor of device memory");
    return copy;
  }
  const ContextGuard guard(device_);
  int fd = -1;
  check(driver().cuMemExportToShareableHandle(&fd, handle_, kPosixDescriptor, 0), "share memory");
  // A child that inherited it would keep the memory allocated.
  os::close_on_exec(fd);
  return Descriptor(fd);
}

}  // namespace tensorspan::cuda
