#include "core/os/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <ctime>
#include <thread>

namespace tensorspan::os {
namespace {

/// macOS refuses a read or a write of 2 GiB or more.
constexpr size_t kLargestTransfer = size_t{1} << 30;

}  // namespace

Descriptor open_for_reading(const std::string& path) {
  return Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

Descriptor create_file(const std::string& path) {
  return Descriptor(open(path.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666));
}

std::optional<size_t> read_at(int fd, uint64_t offset, std::span<std::byte> out) {
  size_t done = 0;
  while (done < out.size()) {
    const size_t size = std::min(out.size() - done, kLargestTransfer);
    const ssize_t count = pread(fd, out.data() + done, size, static_cast<off_t>(offset + done));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return std::nullopt;
    if (count > 0) done += static_cast<size_t>(count);
  }
  return done;
}

bool write_at(int fd, uint64_t offset, std::span<const std::byte> bytes) {
  for (size_t done = 0; done < bytes.size();) {
    const size_t size = std::min(bytes.size() - done, kLargestTransfer);
    const ssize_t count = pwrite(fd, bytes.data() + done, size, static_cast<off_t>(offset + done));
    if (count == 0) errno = ENOSPC;
    if (count <= 0 && errno != EINTR) return false;
    if (count > 0) done += static_cast<size_t>(count);
  }
  return true;
}

bool resize_file(int fd, uint64_t size) { return ftruncate(fd, static_cast<off_t>(size)) == 0; }

// Seeking data takes the lock that a write holds, which reading does not.
void wait_for_writes(int fd) { lseek(fd, 0, SEEK_DATA); }

void wait_for_tick_after([[maybe_unused]] FileTime stamp) {
  // A system that stamps files by a coarse clock offers that clock. macOS has none, and stamps to the nanosecond.
#ifdef CLOCK_REALTIME_COARSE
  for (timespec now{}; clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0;) {
    if (std::chrono::seconds(now.tv_sec) + FileTime(now.tv_nsec) != stamp) return;
    std::this_thread::sleep_for(std::chrono::microseconds(250));
  }
#endif
}

void set_access(int fd, const FileStatus::Access& access) {
  // Only root may give a file away, but its owner may still choose its group.
  if (fchown(fd, access.user, access.group) != 0) {
    [[maybe_unused]] const int result = fchown(fd, static_cast<uid_t>(-1), access.group);
  }
  fchmod(fd, access.mode & 0777);
}

void stamp_as_modified(int fd) {
  timespec times[2] = {{0, UTIME_OMIT}, {}};
  if (clock_gettime(CLOCK_REALTIME, &times[1]) == 0) futimens(fd, times);
}

bool sync_file(int fd) { return fsync(fd) == 0 || errno == EINVAL || errno == ENOTSUP; }

bool close_written_file(Descriptor file) { return close(file.release()) == 0 || errno == EINTR; }

bool replace_file(const std::string& from, const std::string& to) { return std::rename(from.c_str(), to.c_str()) == 0; }

}  // namespace tensorspan::os
