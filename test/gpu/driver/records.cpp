// Violations and counters, in files that a test reads while the process runs or after it has died.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "driver.h"

namespace driver {
namespace {

struct Counter {
  char name[56];
  int64_t value;
};
constexpr size_t kCounters = 128;

Counter* map_counters() {
  const int file = open(shared_path(std::to_string(getpid())).c_str(), O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  if (file < 0) return nullptr;
  constexpr size_t size = kCounters * sizeof(Counter);
  void* memory = ftruncate(file, size) ? MAP_FAILED : mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  return memory == MAP_FAILED ? nullptr : static_cast<Counter*>(memory);
}

}  // namespace

std::string shared_path(const std::string& name) {
  static const std::string& folder = *new std::string(std::getenv("TEST_DRIVER_DIR") ?: "");
  return folder.empty() ? "" : folder + "/" + name;
}

void log_violation(const std::string& line) {
  const int file = open(shared_path("violations").c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  dprintf(file < 0 ? STDERR_FILENO : file, "%s (process %d)\n", line.c_str(), getpid());
  if (file >= 0) close(file);
}

void count(const char* name, int64_t change) {
  static Counter* const counters = map_counters();
  for (size_t i = 0; counters && i < kCounters; ++i) {
    Counter& counter = counters[i];
    if (!counter.name[0]) std::snprintf(counter.name, sizeof counter.name, "%s", name);
    if (std::strcmp(counter.name, name) != 0) continue;
    counter.value += change;
    return;
  }
}

}  // namespace driver
