#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "core/base/process_local.h"
#include "core/cuda/driver.h"
#include "core/memory/storage.h"
#include "core/os/descriptor.h"

namespace tensorspan::cuda {

/// Keeps objects until its owner is destroyed. Their destructors are how links learn of that owner's end. Thread-safe.
class Dependents {
 public:
  void add(std::shared_ptr<void> dependent) {
    const std::lock_guard lock(mutex_);
    all_.push_back(std::move(dependent));
  }

 private:
  std::mutex mutex_;
  std::vector<std::shared_ptr<void>> all_;
};

/// One allocation of the driver's, mapped whole. Where the device allows, it is virtual memory with a descriptor, which
/// the driver frees when the last process lets go. Otherwise it comes from `cuMemAlloc`. Thread-safe.
class DeviceSegment {
 public:
  /// Of at least `size` bytes. Null when the device has no room.
  static std::shared_ptr<DeviceSegment> create(int device, size_t size);
  /// Maps a peer's segment. A process maps each id once, so its own comes back as it is.
  static std::shared_ptr<DeviceSegment> open(int device, Descriptor file, uint64_t id, size_t size);

  DeviceSegment(const DeviceSegment&) = delete;
  DeviceSegment& operator=(const DeviceSegment&) = delete;
  /// Never blocks: the memory is unmapped through `release_later`. No work may be pending on it.
  ~DeviceSegment();

  /// Random, not 0, and the same in every process.
  uint64_t id() const { return id_; }
  int device() const { return device_; }
  Pointer base() const { return base_; }
  size_t size() const { return size_; }
  /// Whether this process allocates from it.
  bool is_own() const { return !file_; }
  /// False for memory from `cuMemAlloc`, which only legacy IPC can share.
  bool has_descriptor() const { return is_virtual_; }
  /// A new descriptor, for a peer's `open`. Needs `has_descriptor()`.
  Descriptor descriptor() const;

  Dependents dependents;

 private:
  DeviceSegment(int device, uint64_t id, size_t size) : device_(device), id_(id), size_(size) {}
  void map();

  int device_;
  uint64_t id_;
  size_t size_;
  Pointer base_ = 0;
  AllocationHandle handle_ = 0;
  bool is_virtual_ = false;
  bool is_mapped_ = false;
  /// The descriptor of a peer's segment. It is kept because the driver does not export what it has imported.
  Descriptor file_;
  ForkDetector fork_detector_;
};

using DeviceSegmentPtr = std::shared_ptr<DeviceSegment>;

/// Every storage whose `device()` is not `kHost`. While it lives, it counts in `device_stats().live_bytes`.
class DeviceStorage : public Storage, public std::enable_shared_from_this<DeviceStorage> {
 public:
  ~DeviceStorage() override;

  /// Null for no bytes, and for memory that another library allocated.
  const DeviceSegmentPtr& segment() const { return segment_; }
  size_t offset() const { return segment_ ? address() - segment_->base() : 0; }

  /// Says that kernels of another library may use the bytes, and may still be queued when the last reference goes.
  /// A subclass's destructor then gives them back through `release_after_work`.
  void expose() override { is_exposed_ = true; }
  bool is_exposed() const { return is_exposed_; }

  /// Whether it has been in a frame, so that a view of it is shared memory and not a value.
  bool is_lent() const { return is_lent_; }
  void mark_lent() { is_lent_ = true; }

  /// Throws `Code::Cuda` for memory that ended with the process that owned it. A reader asks before and after.
  virtual void check_not_lost() const {}

  /// Makes a storage and enters it in the index that `find_storage` reads.
  template <typename Derived, typename... Arguments>
  static std::shared_ptr<Derived> make(Arguments&&... arguments) {
    auto storage = std::make_shared<Derived>(std::forward<Arguments>(arguments)...);
    storage->list();
    return storage;
  }

 protected:
  DeviceStorage(DeviceSegmentPtr segment, size_t offset, size_t size);
  DeviceStorage(int device, Pointer address, size_t size, bool read_only = false);

  /// True in a forked child, where a destructor must leave the bytes alone.
  bool is_inherited() const { return fork_detector_.inherited(); }

 private:
  void list();

  DeviceSegmentPtr segment_;
  std::atomic<bool> is_exposed_{false};
  std::atomic<bool> is_lent_{false};
  bool is_listed_ = false;
  ForkDetector fork_detector_;
};

using DeviceStoragePtr = std::shared_ptr<DeviceStorage>;

/// Null for host memory.
inline DeviceStorage* as_device_storage(Storage& storage) {
  return storage.device() == kHost ? nullptr : static_cast<DeviceStorage*>(&storage);
}

/// The live storage from `DeviceStorage::make` that holds all of `[address, address + size)`, or null. Thread-safe.
DeviceStoragePtr find_storage(Pointer address, size_t size);

/// Uninitialised memory from this process's cache, aligned to 512 bytes. `size` may be 0. Thread-safe. Before it throws
/// `Code::OutOfMemory` it waits for pending releases and empties the cache. Freeing it never blocks.
DeviceStoragePtr allocate_on(int device, size_t size);

/// Gives the driver every cached segment that is wholly free, and waits for that. Thread-safe.
void empty_cache();

struct DeviceStats {
  /// Bytes that this process keeps alive on all devices: its own, and those it holds of others.
  uint64_t live_bytes;
  /// Bytes that it keeps for reuse.
  uint64_t pooled_bytes;
};

/// Both are thread-safe, and load no driver.
DeviceStats device_stats();
uint64_t live_device_bytes();

}  // namespace tensorspan::cuda
