#pragma once

#include <functional>

#include "core/cuda/driver.h"

namespace tensorspan::cuda {

/// The device's primary context, which is PyTorch's too. The first call is slow, and retains it for good.
ContextHandle context_of(int device);

/// Makes a device's primary context current on this thread, and then restores what was. Guards nest. Every call to the
/// driver belongs under one, because an exiting process waits for guards before the driver is torn down.
class ContextGuard {
 public:
  /// Throws `Code::NoDevice`, or `Code::Cuda` once the context is poisoned or the process is exiting.
  explicit ContextGuard(int device);
  ContextGuard(const ContextGuard&) = delete;
  ContextGuard& operator=(const ContextGuard&) = delete;
  ~ContextGuard();

 private:
  int outer_device_;
};

/// For destructors: runs `work` under a guard. False when it threw, or could not run.
bool try_in_context(int device, const std::function<void()>& work) noexcept;

/// Throws `Code::Cuda` if the device's context is known to be poisoned. It calls no driver.
void check_not_poisoned(int device);

/// True once the process has begun to exit, from when no new guard can be made.
bool is_exiting();

/// Waits for all of this process's work on the device, PyTorch's included.
void synchronize(int device);

/// Runs `release` on a background thread, since freeing may stall on the whole device. In a forked child it never runs.
void release_later(std::function<void()> release) noexcept;
/// As `release_later`, but only once the work that this process has queued on the device so far has ended or failed.
void release_after_work(int device, std::function<void()> release) noexcept;
/// Blocks until every release that was queued before this call has run. Not for use inside a `release`.
void finish_releases();

/// A non-blocking stream, so it is not ordered with the default one. Streams are reused. For one thread at a time.
class Stream {
 public:
  explicit Stream(int device);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  /// Waits for its work, so declare it after the memory that the work touches.
  ~Stream();

  int device() const { return device_; }
  StreamHandle handle() const { return handle_; }
  void wait();

 private:
  int device_;
  StreamHandle handle_ = nullptr;
};

class Event {
 public:
  explicit Event(int device);
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event();

  EventHandle handle() const { return handle_; }
  void record(StreamHandle stream);
  /// Sleeps until the work before the last `record` is done. With no record it returns at once.
  void wait();

 private:
  int device_;
  EventHandle handle_ = nullptr;
};

}  // namespace tensorspan::cuda
