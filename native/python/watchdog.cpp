#include "python/watchdog.h"

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "core/os/processes.h"

namespace tensorspan::python {
namespace {

/// The process whose host has gone. A forked child inherits the value, and so must compare it with its own id.
std::atomic<os::ProcessId> abandoned{0};

}  // namespace

bool watchdog_has_fired() { return abandoned == os::process_id(); }

std::function<void()> arm_watchdog(int signal) {
  // After an orderly exit no host is left to end the worker's children.
  std::atexit([] {
    if (!watchdog_has_fired()) return;
    std::fflush(nullptr);
    os::kill_own_group();
  });
  return [send_signal = os::signal_sender_for_this_thread(signal)] {
    abandoned = os::process_id();
    // Python misses a signal that lands just before it blocks, so the signal is repeated.
    for (int attempt = 0; attempt < 20; ++attempt) {
      send_signal();
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
    os::kill_own_group();
  };
}

}  // namespace tensorspan::python
