#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace tensorspan {

class Block;

/// Stands for host memory where a CUDA device's ordinal is expected.
inline constexpr int kHost = -1;

/// Throws `Code::Device`, with the advice to move the tensor or to call Python.
[[noreturn]] void fail_on_device(int device);

/// A run of bytes that tensors view. A subclass's destructor gives the bytes back, on whichever thread drops the last
/// reference.
class Storage {
 public:
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  virtual ~Storage() = default;

  /// Null only where `size()` is 0, and for an `UnreadRange`. Throws `Code::Device` for device memory, so no code can
  /// read that by mistake.
  std::byte* data() const {
    if (device_ != kHost) [[unlikely]]
      fail_on_device(device_);
    return data_;
  }
  /// Where the bytes start, on whichever device.
  uintptr_t address() const { return reinterpret_cast<uintptr_t>(data_); }
  int device() const { return device_; }
  size_t size() const { return size_; }
  bool read_only() const { return read_only_; }

  /// Non-null when the bytes lie in shared memory.
  virtual Block* as_block() { return nullptr; }

  /// Call this before writing to the bytes, and before letting any code outside the core do so.
  virtual void expose() {}
  /// Non-null when the bytes are still those of a file that a peer can map for itself: for a `MappedRange` or a
  /// `Snapshot` that has not been exposed.
  virtual const Storage* as_unchanged_file() const { return nullptr; }

 protected:
  Storage(std::byte* data, size_t size, bool read_only = false, int device = kHost)
      : data_(data), size_(size), read_only_(read_only), device_(device) {}

 private:
  std::byte* data_;
  size_t size_;
  bool read_only_;
  int device_;
};

using StoragePtr = std::shared_ptr<Storage>;

enum class Fill { None, Zero };

/// Shared memory from this process's pool, aligned to 64 bytes. `size` may be 0. Thread-safe.
/// Throws `Code::OutOfMemory` with the bytes needed and the fix.
StoragePtr allocate(size_t size, Fill fill = Fill::None);

}  // namespace tensorspan
