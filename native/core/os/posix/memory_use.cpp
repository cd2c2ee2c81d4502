#include "core/os/memory_use.h"

#include <sys/resource.h>
#include <unistd.h>

#include "core/os/pages.h"

namespace tensorspan::os {

uint64_t machine_memory() {
  static const uint64_t bytes = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * page_size();
  return bytes;
}

uint64_t available_memory(const std::string&) { return machine_memory(); }

// The process's peak size is the only figure to be had. It never falls, but it does show growth.
int64_t private_memory_in_use() {
#ifdef __APPLE__
  constexpr int64_t kUnit = 1;
#else
  constexpr int64_t kUnit = 1024;
#endif
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * kUnit;
}

std::optional<uint64_t> control_group_memory_limit() { return std::nullopt; }

std::optional<uint64_t> resident_memory_of(ProcessId) { return std::nullopt; }

std::optional<uint64_t> exclusive_memory_of(ProcessId) { return std::nullopt; }

std::optional<uint64_t> faulted_memory_of(ProcessId) { return std::nullopt; }

}  // namespace tensorspan::os
