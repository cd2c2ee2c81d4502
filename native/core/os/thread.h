#pragma once

#include <pthread.h>

#include <csignal>
#include <thread>
#include <utility>

namespace tensorspan {

/// Starts a thread that takes no signal, so that Node and Python keep receiving theirs on their own threads.
template <typename Body>
std::thread start_thread(Body&& body) {
  struct Mask {
    sigset_t saved{};
    Mask() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &saved);
    }
    ~Mask() { pthread_sigmask(SIG_SETMASK, &saved, nullptr); }
  } mask;
  return std::thread(std::forward<Body>(body));
}

/// For each turn of a loop that waits by spinning.
inline void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace tensorspan
