#include "core/os/unforked.h"

#include <pthread.h>
#include <unistd.h>

#include <mutex>
#include <vector>

namespace tensorspan {
namespace {

struct Unforked {
  std::mutex mutex;
  std::vector<int> descriptors;
};

/// Never destroyed, since a link's thread may outlive `main`.
Unforked& unforked() {
  static Unforked* const instance = [] {
    pthread_atfork([] { unforked().mutex.lock(); }, [] { unforked().mutex.unlock(); },
                   [] {
                     for (const int fd : unforked().descriptors) close(fd);
                     unforked().descriptors.clear();
                     unforked().mutex.unlock();
                   });
    return new Unforked();
  }();
  return *instance;
}

}  // namespace

void close_in_forks(int fd) {
  const std::lock_guard lock(unforked().mutex);
  unforked().descriptors.push_back(fd);
}

void stop_closing_in_forks(int fd) {
  const std::lock_guard lock(unforked().mutex);
  std::erase(unforked().descriptors, fd);
}

}  // namespace tensorspan
