#pragma once

#include <functional>
#include <vector>

#include "core/cuda/memory.h"

/// Device memory that other libraries in this process own or use. All of it is thread-safe.
namespace tensorspan::cuda {

/// Another library's memory, valid while `owners` live.
class ForeignStorage final : public DeviceStorage {
 public:
  ForeignStorage(int device, Pointer address, size_t size, bool read_only)
      : DeviceStorage(device, address, size, read_only) {}
  ~ForeignStorage() override;

  std::vector<std::shared_ptr<void>> owners;
  /// Whether the library has no other way to reach the bytes, so that a peer may have them.
  std::atomic<bool> is_surrendered{false};
};

ForeignStorage* as_foreign(Storage& storage);

/// An owner that runs a library's `deleter`, unless `stop_foreign_deleters` has been called.
std::shared_ptr<void> make_owner(std::function<void()> deleter);
/// For a runtime that is about to end, which deleters on other threads would call into. Waits for those that are
/// running.
void stop_foreign_deleters();

/// Keeps `storage` for a library, which may queue kernels on any stream. Once the result is dropped, it goes on keeping
/// it until those have ended.
std::shared_ptr<void> lend_to_library(StoragePtr storage);

/// Whether `finish_library_work` has anything to do. It loads no driver.
bool may_have_library_work();
/// Waits for the devices whose memory a library has had since the last call. Throws `Code::Cuda` if a kernel failed.
void finish_library_work();

}  // namespace tensorspan::cuda
