#include "core/os/thread.h"

#include <pthread.h>

#include <csignal>

void tensorspan::os::with_signals_blocked(const std::function<void()>& action) {
  struct Mask {
    sigset_t saved{};
    Mask() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &saved);
    }
    ~Mask() { pthread_sigmask(SIG_SETMASK, &saved, nullptr); }
  } mask;
  action();
}
