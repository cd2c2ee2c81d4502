#include "core/cuda/context.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <map>
#include <mutex>
#include <thread>

#include "core/base/error.h"
#include "core/base/process_local.h"
#include "core/cuda/constants.h"
#include "core/cuda/device.h"
#include "core/cuda/loader.h"
#include "core/memory/storage.h"

namespace tensorspan::cuda {
namespace {

/// A thread may be waiting for a kernel that never ends, which must not stop the process from exiting.
constexpr auto kLongestExitWait = std::chrono::seconds(2);

struct Contexts {
  /// Held while a context is made, which takes long.
  std::mutex making;
  std::mutex mutex;
  std::map<int, ContextHandle> by_device;
  std::map<int, Status> poisons;
  std::atomic<int> guarded_threads{0};
  std::atomic<bool> is_exiting{false};
};

Contexts& contexts() { return process_local<Contexts>(); }

thread_local int current_device = kHost;

void wait_for_guards() {
  if (is_forked_child()) return;
  const bool had_waited = contexts().is_exiting.exchange(true);
  const auto deadline = std::chrono::steady_clock::now() + kLongestExitWait;
  while (!had_waited && contexts().guarded_threads > 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

ContextHandle find_context(int device) {
  const std::lock_guard lock(contexts().mutex);
  const auto found = contexts().by_device.find(device);
  return found == contexts().by_device.end() ? nullptr : found->second;
}

[[noreturn]] void fail_poisoned(int device, Status status) {
  fail(Code::Cuda, "The CUDA context of ", device_name(device), " has failed with ", describe_status(driver(), status),
       ". Its tensors are lost, and this process cannot use that GPU until it is restarted.");
}

void leave(int outer_device) {
  current_device = outer_device;
  if (outer_device == kHost) --contexts().guarded_threads;
}

}  // namespace

void check(Status status, const char* action) {
  if (status == kSuccess) return;
  const int device = current_device;
  if (device != kHost && std::ranges::find(kPoisons, status) != std::end(kPoisons)) {
    {
      const std::lock_guard lock(contexts().mutex);
      contexts().poisons.emplace(device, status);
    }
    fail_poisoned(device, status);
  }
  const std::string place = device == kHost ? "" : " on " + device_name(device);
  if (status == kOutOfMemory) fail(Code::OutOfMemory, "Cannot ", action, place, ": the GPU is out of memory.");
  fail(Code::Cuda, "Cannot ", action, place, ": ", describe_status(driver(), status), ".");
}

void check_not_poisoned(int device) {
  if (is_forked_child()) return;
  std::unique_lock lock(contexts().mutex);
  const auto found = contexts().poisons.find(device);
  if (found == contexts().poisons.end()) return;
  const Status status = found->second;
  lock.unlock();
  fail_poisoned(device, status);
}

bool is_exiting() { return contexts().is_exiting; }

ContextHandle context_of(int device) {
  device_info(device);
  if (const ContextHandle context = find_context(device)) return context;
  const std::lock_guard making(contexts().making);
  ContextHandle context = find_context(device);
  if (context != nullptr) return context;
  int handle = 0;
  check(driver().cuDeviceGet(&handle, device), "open the GPU");
  check(driver().cuDevicePrimaryCtxRetain(&context, handle), "make a CUDA context");
  // Handlers run in reverse order, so this one comes before any that the driver has registered.
  std::atexit(wait_for_guards);
  const std::lock_guard lock(contexts().mutex);
  return contexts().by_device[device] = context;
}

ContextGuard::ContextGuard(int device) : outer_device_(current_device) {
  device_info(device);
  check_not_poisoned(device);
  if (outer_device_ == kHost) ++contexts().guarded_threads;
  current_device = device;
  try {
    if (outer_device_ == kHost && is_exiting()) fail(Code::Cuda, "Cannot use a GPU while the process is exiting.");
    check(driver().cuCtxPushCurrent_v2(context_of(device)), "enter the CUDA context");
  } catch (...) {
    leave(outer_device_);
    throw;
  }
}

ContextGuard::~ContextGuard() {
  ContextHandle popped = nullptr;
  if (!is_forked_child()) driver().cuCtxPopCurrent_v2(&popped);
  leave(outer_device_);
}

bool try_in_context(int device, const std::function<void()>& work) noexcept {
  try {
    const ContextGuard guard(device);
    work();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

void synchronize(int device) {
  const ContextGuard guard(device);
  check(driver().cuCtxSynchronize(), "wait for the GPU's work");
}

}  // namespace tensorspan::cuda
