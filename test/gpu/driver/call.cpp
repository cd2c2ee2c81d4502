// What happens around every call.
#include <pthread.h>

#include <chrono>
#include <cstring>
#include <mutex>
#include <thread>

#include "driver.h"

namespace driver {
namespace {

std::mutex lock;
thread_local const char* current_symbol = "background work";
thread_local bool in_host_function = false;
bool forked = false;
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { forked = initialized(); });

void admit(Needs needs) {
  if (needs == Needs::Nothing) return;
  require(initialized(), "cuInit has not succeeded", kNotInitialized);
  if (needs != Needs::Context) return;
  require(current_device() >= 0, "no context is current", kInvalidContext);
  const Context& context = contexts[current_device()];
  require(context.retained > 0, "the current context was released", kInvalidContext);
  if (context.error) throw Status{context.error};
}

}  // namespace

int call(const char* symbol, Needs needs, const std::function<void()>& body) {
  if (forked) return kNotInitialized;
  if (in_host_function) {
    log_violation(std::string(symbol) + ": called from a host function");
    return kNotPermitted;
  }
  std::lock_guard guard(lock);
  current_symbol = symbol;
  read_controls();
  count(symbol);
  try {
    admit(needs);
    if (const int failure = take_failure(symbol)) {
      const bool sticky = failure == kIllegalAddress || failure == kLaunchFailed;
      if (sticky && current_device() >= 0) poison(current_device(), failure);
      // A real wait that fails leaves no work running.
      if (!sticky && std::strstr(symbol, "Synchronize")) body();
      return failure;
    }
    if (!is_dropped(symbol)) body();
    return kSuccess;
  } catch (Status status) {
    return status;
  }
}

void report(const std::string& what) { log_violation(current_symbol + (": " + what)); }

void require(bool condition, const char* what, Status status) {
  if (condition) return;
  report(what);
  throw status;
}

void pause() {
  lock.unlock();
  std::this_thread::sleep_for(std::chrono::milliseconds(1));
  lock.lock();
  read_controls();
}

void in_background(std::function<void()> body) {
  std::thread([body = std::move(body)] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    std::lock_guard guard(lock);
    read_controls();
    try {
      body();
    } catch (Status) {
      // The context is poisoned, and its next call says so.
    }
  }).detach();
}

void run_host_function(void (*function)(void*), void* argument) {
  in_host_function = true;
  function(argument);
  in_host_function = false;
}

uint64_t next_id() {
  static uint64_t last = 0x1000;
  return last += 16;
}

}  // namespace driver
