#include <chrono>
#include <condition_variable>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "core/base/process_local.h"
#include "core/cuda/context.h"
#include "core/cuda/loader.h"
#include "core/memory/storage.h"
#include "core/os/thread.h"

namespace tensorspan::cuda {
namespace {

struct Release {
  /// The device to wait for first, or `kHost`.
  int device;
  std::function<void()> run;
};

/// The driver refuses to wait while any thread captures a CUDA graph, and earlier kernels may still be running.
void wait_for_device(int device) {
  constexpr Status kCapturing = 900;
  Status status = kSuccess;
  const auto wait = [&] {
    status = driver().cuCtxSynchronize();
    if (status != kCapturing) check(status, "wait for the GPU's work");
  };
  while (try_in_context(device, wait) && status == kCapturing)
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
}

/// One wait for each device serves a whole batch.
void run_batch(std::vector<Release> batch) {
  std::set<int> waited{kHost};
  for (Release& release : batch) {
    if (waited.insert(release.device).second) wait_for_device(release.device);
    // The wait may not have happened, and the end of the process releases everything.
    while (is_exiting()) std::this_thread::sleep_for(std::chrono::hours(1));
    try {
      std::exchange(release.run, nullptr)();
    } catch (const std::exception&) {
      // Nobody is left to tell, and the other releases are still due.
    }
  }
}

struct Releaser {
  std::mutex mutex;
  std::condition_variable changed;
  std::vector<Release> queue;
  uint64_t added = 0;
  uint64_t done = 0;
  bool started = false;

  [[noreturn]] void run() {
    std::unique_lock lock(mutex);
    for (;;) {
      changed.wait(lock, [&] { return !queue.empty(); });
      std::vector<Release> batch = std::exchange(queue, {});
      const uint64_t last = added;
      lock.unlock();
      run_batch(std::move(batch));
      lock.lock();
      done = last;
      changed.notify_all();
    }
  }
};

}  // namespace

void release_after_work(int device, std::function<void()> release) noexcept {
  if (is_forked_child()) {
    // Even destroying it could give back what is the parent's.
    static_cast<void>(new (std::nothrow) std::function<void()>(std::move(release)));
    return;
  }
  auto& releaser = process_local<Releaser>();
  const std::lock_guard lock(releaser.mutex);
  try {
    releaser.queue.push_back({device, std::move(release)});
    ++releaser.added;
    if (!releaser.started) os::start_thread([&releaser] { releaser.run(); }).detach();
    releaser.started = true;
  } catch (const std::exception&) {
    // Destructors call this. With no thread to be had, the memory stays until a later call gets one.
  }
  releaser.changed.notify_all();
}

void release_later(std::function<void()> release) noexcept { release_after_work(kHost, std::move(release)); }

void finish_releases() {
  if (is_forked_child()) return;
  auto& releaser = process_local<Releaser>();
  std::unique_lock lock(releaser.mutex);
  const uint64_t last = releaser.added;
  releaser.changed.wait(lock, [&] { return releaser.done >= last || !releaser.started || is_exiting(); });
}

}  // namespace tensorspan::cuda
