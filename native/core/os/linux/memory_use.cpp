#include "core/os/memory_use.h"

#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <string_view>
#include <vector>

#include "core/os/library.h"
#include "core/os/pages.h"

namespace tensorspan::os {
namespace {

/// The number that a file starts with. Nothing for a missing file, and for "max".
std::optional<uint64_t> number_in(const std::string& path) {
  uint64_t number = 0;
  return std::ifstream(path) >> number ? std::optional(number) : std::nullopt;
}

/// The number that follows `key` at the start of a line.
std::optional<uint64_t> field_in(const std::string& path, std::string_view key) {
  std::ifstream file(path);
  for (std::string word; file >> word; std::getline(file, word)) {
    if (uint64_t number = 0; word == key && file >> number) return number;
  }
  return {};
}

struct ControlGroup {
  /// The start of the path of each of its files about memory.
  std::string prefix;
  bool is_version_2;
};

/// This process's groups, and their ancestors, whose limits hold too.
std::vector<ControlGroup> control_groups(const std::string& root) {
  std::vector<ControlGroup> groups;
  std::ifstream list(root + "/proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(list, id, ':') && std::getline(list, controllers, ':') && std::getline(list, path);) {
    if (!controllers.empty() && controllers != "memory") continue;
    // A container may see its own group at the root, whatever the path says.
    for (path += '/'; path.find('/') != std::string::npos;) {
      path.erase(path.rfind('/'));
      groups.push_back({root + "/sys/fs/cgroup/" + controllers + path + "/memory.", controllers.empty()});
    }
  }
  return groups;
}

/// What is left under a limit, when `reclaimable` bytes of the usage can be dropped.
uint64_t room_under(const std::string& limit_path, const std::string& usage_path, uint64_t reclaimable) {
  const std::optional<uint64_t> limit = number_in(limit_path);
  if (!limit) return UINT64_MAX / 2;
  const uint64_t usage = number_in(usage_path).value_or(0);
  return *limit - std::min(*limit, usage - std::min(usage, reclaimable));
}

uint64_t room_in_group(const ControlGroup& group, uint64_t free_swap) {
  const std::string& at = group.prefix;
  const auto stat = [&](std::string_view key) { return field_in(at + "stat", key).value_or(0); };
  if (group.is_version_2) {
    const uint64_t cache = stat("active_file") + stat("inactive_file") + stat("slab_reclaimable");
    return room_under(at + "max", at + "current", cache) +
           std::min(free_swap, room_under(at + "swap.max", at + "swap.current", 0));
  }
  const uint64_t cache = stat("total_active_file") + stat("total_inactive_file");
  return std::min(room_under(at + "limit_in_bytes", at + "usage_in_bytes", cache) + free_swap,
                  room_under(at + "memsw.limit_in_bytes", at + "memsw.usage_in_bytes", cache));
}

/// The bytes that `malloc` holds and has not handed out. Only glibc 2.33 and later can say.
size_t free_heap_bytes() {
  struct Mallinfo2 {
    size_t arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
  };
  static const auto figures = reinterpret_cast<Mallinfo2 (*)()>(find_in_program("mallinfo2"));
  return figures == nullptr ? 0 : figures().fordblks;
}

std::optional<uint64_t> process_figure(ProcessId process, const char* file, std::string_view key) {
  const auto kibibytes = field_in("/proc/" + std::to_string(process) + "/" + file, key);
  return kibibytes ? std::optional(*kibibytes << 10) : std::nullopt;
}

}  // namespace

uint64_t machine_memory() {
  static const uint64_t bytes = [] {
    struct sysinfo system{};
    sysinfo(&system);
    return (uint64_t{system.totalram} + system.totalswap) * system.mem_unit;
  }();
  return bytes;
}

uint64_t available_memory(const std::string& root) {
  const uint64_t free_swap = field_in(root + "/proc/meminfo", "SwapFree:").value_or(0) << 10;
  const std::optional<uint64_t> free_memory = field_in(root + "/proc/meminfo", "MemAvailable:");
  uint64_t room = free_memory ? (*free_memory << 10) + free_swap : machine_memory();
  for (const ControlGroup& group : control_groups(root)) room = std::min(room, room_in_group(group, free_swap));
  return room;
}

int64_t private_memory_in_use() {
  int64_t size = 0, resident = 0, shared = 0;
  std::ifstream("/proc/self/statm") >> size >> resident >> shared;
  return (resident - shared) * static_cast<int64_t>(page_size()) - static_cast<int64_t>(free_heap_bytes());
}

std::optional<uint64_t> control_group_memory_limit() {
  // Version 1 writes "no limit" as a number near 2^63.
  constexpr uint64_t kNoLimit = uint64_t{1} << 53;
  uint64_t lowest = kNoLimit;
  for (const ControlGroup& group : control_groups("")) {
    lowest =
        std::min(lowest, number_in(group.prefix + (group.is_version_2 ? "max" : "limit_in_bytes")).value_or(kNoLimit));
  }
  return lowest < kNoLimit ? std::optional(lowest) : std::nullopt;
}

std::optional<uint64_t> resident_memory_of(ProcessId process) { return process_figure(process, "status", "VmRSS:"); }

std::optional<uint64_t> exclusive_memory_of(ProcessId process) {
  return process_figure(process, "smaps_rollup", "Private_Dirty:");
}

std::optional<uint64_t> faulted_memory_of(ProcessId process) {
  std::string figures;
  std::getline(std::ifstream("/proc/" + std::to_string(process) + "/stat"), figures, '\0');
  // The figures follow the program's name, which is in brackets and may contain some.
  const char* const rest = figures.c_str() + (figures.rfind(')') + 1);
  unsigned long long faults = 0;
  if (std::sscanf(rest, "%*s %*s %*s %*s %*s %*s %*s %llu", &faults) != 1) return std::nullopt;
  return faults * static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
}

}  // namespace tensorspan::os
