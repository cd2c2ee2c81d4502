#include "core/os/file_status.h"

#include <sys/stat.h>

#include <algorithm>

namespace tensorspan::os {
namespace {

/// A time that 64 bits of nanoseconds cannot hold, such as one after the year 2262, keeps only its fraction.
FileTime to_file_time(const timespec& time) {
  constexpr int64_t kMostSeconds = 9'000'000'000;
  return std::chrono::seconds(std::clamp<int64_t>(time.tv_sec, -kMostSeconds, kMostSeconds)) + FileTime(time.tv_nsec);
}

std::optional<FileStatus> to_file_status(int result, const struct stat& status) {
  if (result != 0) return std::nullopt;
#ifdef __APPLE__
  const timespec modified = status.st_mtimespec, changed = status.st_ctimespec;
#else
  const timespec modified = status.st_mtim, changed = status.st_ctim;
#endif
  using enum FileStatus::Kind;
  return FileStatus{
      .kind = S_ISREG(status.st_mode) ? Regular : (S_ISDIR(status.st_mode) ? Folder : Other),
      .identity = {static_cast<uint64_t>(status.st_dev), status.st_ino},
      .access = {status.st_uid, status.st_gid, status.st_mode},
      .size = static_cast<uint64_t>(status.st_size),
      .links = status.st_nlink,
      .modified = to_file_time(modified),
      .changed = to_file_time(changed),
  };
}

}  // namespace

std::optional<FileStatus> status_of(int fd) {
  struct stat status{};
  return to_file_status(fstat(fd, &status), status);
}

std::optional<FileStatus> status_of(const std::string& path) {
  struct stat status{};
  return to_file_status(stat(path.c_str(), &status), status);
}

std::optional<FileStatus> status_of_entry(const std::string& path) {
  struct stat status{};
  return to_file_status(lstat(path.c_str(), &status), status);
}

}  // namespace tensorspan::os
