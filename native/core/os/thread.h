#pragma once

#include <functional>
#include <thread>
#include <utility>

namespace tensorspan::os {

/// Runs `action` while the calling thread takes no signal. A thread that `action` starts never takes one.
void with_signals_blocked(const std::function<void()>& action);

/// Lets `foreign_threads` in own_process.h tell the calling thread from those of other libraries.
void mark_own_thread();

/// Starts a thread that takes no signal, so that Node and Python keep receiving theirs on their own threads.
template <typename Body>
std::thread start_thread(Body&& body) {
  std::thread thread;
  with_signals_blocked([&] {
    thread = std::thread([run = std::forward<Body>(body)]() mutable {
      mark_own_thread();
      run();
    });
  });
  return thread;
}

/// Tells the processor that the calling thread waits by spinning. Call it in each turn of such a loop.
inline void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace tensorspan::os
