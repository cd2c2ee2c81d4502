#include "python/watchdog.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>

namespace tensorspan::python {
namespace {

std::atomic<pid_t> abandoned{0};

/// The host makes each worker the leader of a group. One started some other way must not take its shell with it.
void kill_group() { kill(getpgrp() == getpid() ? 0 : getpid(), SIGKILL); }

}  // namespace

bool watchdog_has_fired() { return abandoned == getpid(); }

std::function<void()> arm_watchdog(int signal) {
  // After an orderly exit no host is left to end the worker's children.
  std::atexit([] {
    if (!watchdog_has_fired()) return;
    std::fflush(nullptr);
    kill_group();
  });
  return [signal, main_thread = pthread_self()] {
    abandoned = getpid();
    // Python misses a signal that lands just before it blocks, so this one repeats.
    for (int attempt = 0; attempt < 20; ++attempt) {
      pthread_kill(main_thread, signal);
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
    kill_group();
  };
}

}  // namespace tensorspan::python
