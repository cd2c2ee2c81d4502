#include "core/os/cores.h"

#include <sched.h>

#include <algorithm>
#include <thread>

size_t tensorspan::os::core_count() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return static_cast<size_t>(CPU_COUNT(&allowed));
  return std::max(1U, std::thread::hardware_concurrency());
}
