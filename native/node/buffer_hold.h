#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "core/memory/storage.h"

namespace tensorspan {

/// This struct holds what the `Collector` and the buffers of one environment tell each other. V8 frees a buffer on any
/// thread, and perhaps after the environment has ended.
struct BufferLedger {
  /// Bytes freed by collection, rather than by disposal, that V8 has not heard of.
  std::atomic<int64_t> freed{0};
  /// Bytes that buffers have freed since the latest minor collection.
  std::atomic<int64_t> freed_since_minor{0};
  /// This counts the bytes of the storage of each buffer that has outlived its tensor's disposal. Views count their
  /// whole storage.
  std::atomic<int64_t> outliving{0};
  std::atomic<int64_t> minor_collections{0};
};

/// A hold is an ArrayBuffer's own reference to a tensor's storage.
class BufferHold {
 public:
  BufferHold(StoragePtr storage, std::shared_ptr<BufferLedger> ledger)
      : storage_(std::move(storage)), ledger_(std::move(ledger)) {}
  BufferHold(const BufferHold&) = delete;
  BufferHold& operator=(const BufferHold&) = delete;
  ~BufferHold();

  /// Notes that the tensor is being disposed, and returns the size of the storage.
  int64_t outlive_tensor();

  /// Drops the hold for a buffer that has been detached, or was never made.
  void drop() { storage_.reset(); }

 private:
  StoragePtr storage_;
  std::shared_ptr<BufferLedger> ledger_;
  int64_t outliving_bytes_ = 0;
  int64_t minor_collections_at_disposal_ = 0;
};

}  // namespace tensorspan
