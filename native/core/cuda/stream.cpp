#include <map>
#include <mutex>

#include "core/base/process_local.h"
#include "core/cuda/constants.h"
#include "core/cuda/context.h"

namespace tensorspan::cuda {
namespace {

struct IdleStreams {
  std::mutex mutex;
  std::multimap<int, StreamHandle> by_device;
};

}  // namespace

Stream::Stream(int device) : device_(device) {
  const ContextGuard guard(device);
  {
    auto& idle = process_local<IdleStreams>();
    const std::lock_guard lock(idle.mutex);
    if (const auto entry = idle.by_device.extract(device)) handle_ = entry.mapped();
  }
  if (handle_ == nullptr) check(driver().cuStreamCreate(&handle_, kNonBlocking), "make a stream");
}

Stream::~Stream() {
  const bool is_idle = try_in_context(device_, [&] {
    wait();
    auto& idle = process_local<IdleStreams>();
    const std::lock_guard lock(idle.mutex);
    idle.by_device.emplace(device_, handle_);
  });
  if (is_idle) return;
  // The caller is about to free what the work touches.
  try_in_context(device_, [&] {
    driver().cuCtxSynchronize();
    driver().cuStreamDestroy_v2(handle_);
  });
}

void Stream::wait() {
  const ContextGuard guard(device_);
  check(driver().cuStreamSynchronize(handle_), "finish a copy");
}

Event::Event(int device) : device_(device) {
  const ContextGuard guard(device);
  check(driver().cuEventCreate(&handle_, kBlockingSync | kNoTiming), "make an event");
}

Event::~Event() {
  try_in_context(device_, [&] { driver().cuEventDestroy_v2(handle_); });
}

void Event::record(StreamHandle stream) {
  const ContextGuard guard(device_);
  check(driver().cuEventRecord(handle_, stream), "record an event");
}

void Event::wait() {
  const ContextGuard guard(device_);
  check(driver().cuEventSynchronize(handle_), "finish a copy");
}

}  // namespace tensorspan::cuda
