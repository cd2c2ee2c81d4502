#include "core/memory/janitor.h"

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <set>

#include "core/base/process_local.h"
#include "core/base/thread.h"

namespace tensorspan {
namespace {

struct Janitor {
  std::mutex mutex;
  std::condition_variable has_chores;
  std::set<Chore> chores;
  bool started = false;

  [[noreturn]] void run() {
    for (;;) {
      std::unique_lock lock(mutex);
      has_chores.wait(lock, [&] { return !chores.empty(); });
      const std::set<Chore> due = std::exchange(chores, {});
      lock.unlock();
      std::this_thread::sleep_for(std::chrono::seconds(1));
      for (const Chore chore : due) {
        if (chore()) schedule_chore(chore);
      }
    }
  }
};

}  // namespace

void schedule_chore(Chore chore) noexcept {
  auto& janitor = process_local<Janitor>();
  const std::lock_guard lock(janitor.mutex);
  try {
    janitor.chores.insert(chore);
    if (!janitor.started) start_thread([&janitor] { janitor.run(); }).detach();
    janitor.started = true;
  } catch (const std::exception&) {
    // Destructors call this. With no thread to be had, idle memory stays until a later call gets one.
  }
  janitor.has_chores.notify_one();
}

}  // namespace tensorspan
