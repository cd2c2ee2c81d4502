#include "core/link/bequests.h"

#include <fcntl.h>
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
  std::map<std::pair<uint64_t, SegmentPtr>, std::vector<StoragePtr>> by_borrower;
};

struct flock lock_of(uint64_t borrower_id, short type) {
  struct flock lock{};
  lock.l_type = type;
  lock.l_start = static_cast<off_t>(borrower_id);
  lock.l_len = 1;
  return lock;
}

bool is_borrowed(const Segment& segment, uint64_t borrower_id) {
  struct flock lock = lock_of(borrower_id, F_WRLCK);
  return fcntl(segment.fd(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool release_ended_heirs() {
  auto& bequests = process_local<Bequests>();
  const std::lock_guard lock(bequests.mutex);
  std::erase_if(bequests.by_heir, [](const auto& entry) { return kill(entry.first, 0) != 0 && errno == ESRCH; });
  std::erase_if(bequests.by_borrower,
                [](const auto& entry) { return !is_borrowed(*entry.first.second, entry.first.first); });
  return !bequests.by_heir.empty() || !bequests.by_borrower.empty();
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

Descriptor open_for_borrower(const Segment& segment, uint64_t borrower_id) {
  Descriptor file(open(("/proc/self/fd/" + std::to_string(segment.fd())).c_str(), O_RDWR | O_CLOEXEC));
  struct flock lock = lock_of(borrower_id, F_RDLCK);
  if (file) fcntl(file.get(), F_OFD_SETLK, &lock);
  return file;
}

void hold_for_borrower(uint64_t borrower_id, const std::shared_ptr<SnapshotPages>& pages) {
  if (!is_borrowed(*pages->segment(), borrower_id)) return;
  auto& bequests = process_local<Bequests>();
  {
    const std::lock_guard lock(bequests.mutex);
    bequests.by_borrower[{borrower_id, pages->segment()}].push_back(pages);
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
