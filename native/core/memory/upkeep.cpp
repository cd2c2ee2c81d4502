#include "core/memory/upkeep.h"

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <set>

#include "core/base/process_local.h"
#include "core/os/thread.h"

namespace tensorspan {
namespace {

struct UpkeepThread {
  std::mutex mutex;
  std::condition_variable has_steps;
  std::set<UpkeepStep> steps;
  bool started = false;

  [[noreturn]] void run() {
    for (;;) {
      std::unique_lock lock(mutex);
      has_steps.wait(lock, [&] { return !steps.empty(); });
      const std::set<UpkeepStep> due = std::exchange(steps, {});
      lock.unlock();
      std::this_thread::sleep_for(std::chrono::seconds(1));
      for (const UpkeepStep step : due) {
        if (step()) schedule_upkeep(step);
      }
    }
  }
};

}  // namespace

void schedule_upkeep(UpkeepStep step) noexcept {
  auto& upkeep = process_local<UpkeepThread>();
  const std::lock_guard lock(upkeep.mutex);
  try {
    upkeep.steps.insert(step);
    if (!upkeep.started) os::start_thread([&upkeep] { upkeep.run(); }).detach();
    upkeep.started = true;
  } catch (const std::exception&) {
    // Destructors call this. With no thread to be had, idle memory stays until a later call gets one.
  }
  upkeep.has_steps.notify_one();
}

}  // namespace tensorspan
