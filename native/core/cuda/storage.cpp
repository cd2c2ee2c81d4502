#include <map>
#include <mutex>

#include "core/cuda/memory.h"

namespace tensorspan::cuda {
namespace {

/// No reference to a storage may be dropped under `mutex`, since the last one takes it.
struct Index {
  std::mutex mutex;
  std::map<Pointer, DeviceStorage*> by_address;
  std::atomic<uint64_t> live_bytes{0};
};

}  // namespace

DeviceStorage::DeviceStorage(int device, Pointer address, size_t size, bool read_only)
    : Storage(reinterpret_cast<std::byte*>(address), size, read_only, device) {
  process_local<Index>().live_bytes += size;
}

DeviceStorage::DeviceStorage(DeviceSegmentPtr segment, size_t offset, size_t size)
    : DeviceStorage(segment->device(), segment->base() + offset, size) {
  segment_ = std::move(segment);
}

DeviceStorage::~DeviceStorage() {
  if (is_inherited()) return;
  auto& index = process_local<Index>();
  index.live_bytes -= size();
  if (!is_listed_) return;
  const std::lock_guard lock(index.mutex);
  // The subclass has given the bytes back, so another storage may have them already.
  const auto entry = index.by_address.find(address());
  if (entry != index.by_address.end() && entry->second == this) index.by_address.erase(entry);
}

void DeviceStorage::list() {
  if (size() == 0) return;
  auto& index = process_local<Index>();
  const std::lock_guard lock(index.mutex);
  index.by_address[address()] = this;
  is_listed_ = true;
}

DeviceStoragePtr find_storage(Pointer address, size_t size) {
  auto& index = process_local<Index>();
  const std::lock_guard lock(index.mutex);
  auto entry = index.by_address.upper_bound(address);
  if (entry == index.by_address.begin()) return nullptr;
  DeviceStorage& storage = *(--entry)->second;
  const size_t start = address - storage.address();
  if (start >= storage.size() || size > storage.size() - start) return nullptr;
  return storage.weak_from_this().lock();
}

uint64_t live_device_bytes() { return process_local<Index>().live_bytes; }

}  // namespace tensorspan::cuda
