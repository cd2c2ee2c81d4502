#include "core/link/bequests.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <map>
#include <mutex>
#include <set>

#include "core/base/error.h"
#include "core/base/process_local.h"
#include "core/memory/janitor.h"

namespace tensorspan {
namespace {

struct Bequests {
  std::mutex mutex;
  std::map<pid_t, std::set<StoragePtr>> by_heir;
};

bool release_ended_heirs() {
  auto& bequests = process_local<Bequests>();
  const std::lock_guard lock(bequests.mutex);
  std::erase_if(bequests.by_heir, [](const auto& entry) { return kill(entry.first, 0) != 0 && errno == ESRCH; });
  return !bequests.by_heir.empty();
}

}  // namespace

void hold_for_process(pid_t pid, StoragePtr block) {
  if (pid == getpid()) return;
  auto& bequests = process_local<Bequests>();
  {
    const std::lock_guard lock(bequests.mutex);
    bequests.by_heir[pid].insert(std::move(block));
  }
  schedule_chore(release_ended_heirs);
}

void mark_served(int segment_fd) {
  struct stat status{};
  if (fstat(segment_fd, &status) != 0 || fchmod(segment_fd, (status.st_mode & ALLPERMS) | S_ISVTX) != 0) {
    fail_system("mark shared memory as served");
  }
}

bool is_served(int segment_fd) {
  struct stat status{};
  return fstat(segment_fd, &status) != 0 || (status.st_mode & S_ISVTX) != 0;
}

}  // namespace tensorspan
