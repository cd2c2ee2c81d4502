#include "core/os/fork.h"

#include <pthread.h>
#include <unistd.h>

#include <mutex>
#include <vector>

namespace tensorspan::os {
namespace {

struct ClosedInForks {
  std::mutex mutex;
  std::vector<int> descriptors;
};

/// The list is never destroyed, since a link's thread may outlive `main`.
ClosedInForks& closed_in_forks() {
  static ClosedInForks* const instance = [] {
    on_fork([] { closed_in_forks().mutex.lock(); }, [] { closed_in_forks().mutex.unlock(); },
            [] {
              for (const int fd : closed_in_forks().descriptors) close(fd);
              closed_in_forks().descriptors.clear();
              closed_in_forks().mutex.unlock();
            });
    return new ClosedInForks();
  }();
  return *instance;
}

}  // namespace

void on_fork(ForkHook before, ForkHook in_parent, ForkHook in_child) { pthread_atfork(before, in_parent, in_child); }

void close_in_forks(int fd) {
  const std::lock_guard lock(closed_in_forks().mutex);
  closed_in_forks().descriptors.push_back(fd);
}

void stop_closing_in_forks(int fd) {
  const std::lock_guard lock(closed_in_forks().mutex);
  std::erase(closed_in_forks().descriptors, fd);
}

}  // namespace tensorspan::os
