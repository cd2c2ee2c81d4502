#include "core/memory/available.h"

#include <algorithm>
#include <fstream>
#include <optional>
#include <string_view>

#include "core/memory/segment.h"

namespace tensorspan {
namespace {

/// Nothing for a missing file, and for "max".
std::optional<uint64_t> number_in(const std::string& path) {
  uint64_t number = 0;
  return std::ifstream(path) >> number ? std::optional(number) : std::nullopt;
}

/// The number that follows `key` at the start of a line.
std::optional<uint64_t> field_in(const std::string& path, std::string_view key) {
  std::ifstream file(path);
  uint64_t number = 0;
  for (std::string word; file >> word >> number; std::getline(file, word)) {
    if (word == key) return number;
  }
  return {};
}

/// What is left under a limit, when `reclaimable` bytes of the usage can be dropped.
uint64_t room_under(const std::string& limit_path, const std::string& usage_path, uint64_t reclaimable) {
  const std::optional<uint64_t> limit = number_in(limit_path);
  if (!limit) return UINT64_MAX / 2;
  const uint64_t usage = number_in(usage_path).value_or(0);
  return *limit - std::min(*limit, usage - std::min(usage, reclaimable));
}

uint64_t room_in_group(const std::string& folder, bool is_version_2, uint64_t free_swap) {
  const std::string at = folder + "/memory.";
  const auto stat = [&](std::string_view key) { return field_in(at + "stat", key).value_or(0); };
  if (is_version_2) {
    const uint64_t cache = stat("active_file") + stat("inactive_file") + stat("slab_reclaimable");
    return room_under(at + "max", at + "current", cache) +
           std::min(free_swap, room_under(at + "swap.max", at + "swap.current", 0));
  }
  const uint64_t cache = stat("total_active_file") + stat("total_inactive_file");
  return std::min(room_under(at + "limit_in_bytes", at + "usage_in_bytes", cache) + free_swap,
                  room_under(at + "memsw.limit_in_bytes", at + "memsw.usage_in_bytes", cache));
}

}  // namespace

uint64_t available_memory(const std::string& root) {
  const uint64_t free_swap = field_in(root + "/proc/meminfo", "SwapFree:").value_or(0) << 10;
  const std::optional<uint64_t> free_memory = field_in(root + "/proc/meminfo", "MemAvailable:");
  uint64_t room = free_memory ? (*free_memory << 10) + free_swap : machine_memory();

  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    const bool is_version_2 = controllers.empty();
    if (!is_version_2 && controllers != "memory") continue;
    // Each ancestor's limit holds too. A container may see its own group at the root, whatever the path says.
    for (path += '/'; path.find('/') != std::string::npos;) {
      path.erase(path.rfind('/'));
      room = std::min(room, room_in_group(root + "/sys/fs/cgroup/" + controllers + path, is_version_2, free_swap));
    }
  }
  return room;
}

}  // namespace tensorspan
