#pragma once

#include <array>
#include <functional>
#include <span>
#include <vector>

#include "core/cuda/context.h"

/// Copies through a ring of pinned buffers, so that the bus works on one while the processor works on another. Each
/// object is for one thread at a time, and several may run side by side. Its destructor waits for its copies, so the
/// device memory must outlive it. Nothing here is counted in the statistics.
namespace tensorspan::cuda {

inline constexpr size_t kStagingBytes = size_t{4} << 20;

/// `kStagingBytes` of host memory from a cache, aligned to a page. It is pageable where the driver will pin no more.
class StagingBuffer {
 public:
  StagingBuffer() = default;
  StagingBuffer(const StagingBuffer&) = delete;
  StagingBuffer& operator=(const StagingBuffer&) = delete;
  ~StagingBuffer();

  /// Takes the memory on first use.
  std::byte* get(int device);

 private:
  std::byte* data_ = nullptr;
  /// The device whose context pinned it. Negative when it is pageable.
  int pinned_by_ = -1;
};

class StagingRing {
 public:
  static constexpr size_t kSlots = 3;

  explicit StagingRing(int device);

  Stream& stream() { return stream_; }
  size_t slot() const { return slot_; }
  /// Marks the end of the copies that use the current buffer, moves to the next, and waits for that one's.
  std::byte* turn();

 private:
  std::array<StagingBuffer, kSlots> buffers_;
  std::array<Event, kSlots> events_;
  size_t slot_ = kSlots - 1;
  bool has_turned_ = false;
  Stream stream_;
};

class Uploader {
 public:
  explicit Uploader(int device) : ring_(device) {}

  /// A buffer of `kStagingBytes` to fill. It is the caller's until the next call of `next` or `write`.
  std::span<std::byte> next();
  /// Starts to copy `bytes`, a part of that buffer, which must not change afterwards. A buffer may have many parts.
  void send(Pointer target, std::span<const std::byte> bytes);
  /// Stages and sends any host memory, which is free again on return.
  void write(Pointer target, std::span<const std::byte> bytes);
  /// Waits until all is on the device.
  void finish() { ring_.stream().wait(); }

 private:
  StagingRing ring_;
  /// What `write` has left of the current buffer.
  std::span<std::byte> room_;
};

class Downloader {
 public:
  /// The bytes are valid during the call, and may be changed.
  using Consumer = std::function<void(std::span<std::byte>)>;

  explicit Downloader(int device) : ring_(device) {}

  /// Asks for `size` bytes. `consume` gets them during this call or a later one, in the order of asking, in pieces of
  /// `kStagingBytes` and then the rest. After a throw the object can only be destroyed.
  void read(Pointer source, size_t size, const Consumer& consume);
  /// Hands over all that is outstanding.
  void finish();

 private:
  struct Piece {
    std::span<std::byte> bytes;
    Consumer consume;
  };
  void deliver(size_t slot);

  std::array<std::vector<Piece>, StagingRing::kSlots> pieces_;
  std::span<std::byte> room_;
  StagingRing ring_;
};

}  // namespace tensorspan::cuda
