#include "core/os/stop_signal.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <mutex>

namespace tensorspan::os {
namespace {

using PlainHandler = void (*)(int);
using DetailedHandler = void (*)(int, siginfo_t*, void*);

std::atomic<void (*)()> stop_observer{nullptr};
/// The program's own handler is one of these two.
std::atomic<PlainHandler> programs_plain_handler{nullptr};
std::atomic<DetailedHandler> programs_detailed_handler{nullptr};
std::atomic<bool (*)(StopSender)> stop_filter{nullptr};

void observe_and_handle(int signal, siginfo_t* details, void* context) {
  stop_observer.load()();
  if (const PlainHandler plain = programs_plain_handler) return plain(signal);
  programs_detailed_handler.load()(signal, details, context);
}

void end_unless_spared(int, siginfo_t* details, void*) {
  const int earlier_errno = errno;
  const pid_t sender = details->si_pid;
  // A sender in an outer container has the id 0, as has the parent of a container's first process.
  const bool is_parent = sender != 0 && sender == getppid();
  if (!stop_filter.load()(sender == getpid() ? StopSender::ThisProcess
                          : is_parent        ? StopSender::Parent
                                             : StopSender::Other)) {
    // The signal is blocked in its handler, and so arrives when this returns.
    std::signal(SIGTERM, SIG_DFL);
    std::raise(SIGTERM);
  }
  errno = earlier_errno;
}

}  // namespace

void observe_stop_signal(void (*observer)()) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  struct sigaction action{};
  sigaction(SIGTERM, nullptr, &action);
  // A handler that is reset as it runs, as Node's default one is, only tidies up before the process ends.
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN || (action.sa_flags & SA_RESETHAND) != 0) return;
  const bool is_detailed = (action.sa_flags & SA_SIGINFO) != 0;
  // Once ours has been set, such a handler is ours, or may call ours, as that of another copy of this library does.
  if (is_detailed && stop_observer.load() != nullptr) return;
  stop_observer = observer;
  if (is_detailed) {
    programs_detailed_handler = action.sa_sigaction;
  } else {
    programs_plain_handler = action.sa_handler;
  }
  action.sa_sigaction = observe_and_handle;
  action.sa_flags |= SA_SIGINFO;
  sigaction(SIGTERM, &action, nullptr);
}

void filter_stop_signal(bool (*is_spared)(StopSender)) {
  struct sigaction action{};
  sigaction(SIGTERM, nullptr, &action);
  if (action.sa_handler == SIG_IGN) return;
  stop_filter = is_spared;
  action = {};
  action.sa_sigaction = end_unless_spared;
  action.sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK;
  sigemptyset(&action.sa_mask);
  sigaction(SIGTERM, &action, nullptr);
}

}  // namespace tensorspan::os
