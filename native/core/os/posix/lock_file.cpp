#include "core/os/lock_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

namespace tensorspan::os {
namespace {

constexpr int kLockFileFlags = O_RDWR | O_APPEND | O_CLOEXEC | O_NOFOLLOW;

LockFile::Outcome try_flock(int fd, int kind) {
  if (flock(fd, kind | LOCK_NB) == 0) return LockFile::Outcome::Locked;
  return errno == EWOULDBLOCK ? LockFile::Outcome::Busy : LockFile::Outcome::Unsupported;
}

}  // namespace

LockFile LockFile::open(const std::string& path) { return LockFile(Descriptor(::open(path.c_str(), kLockFileFlags))); }

LockFile LockFile::open_or_create(const std::string& path) {
  return LockFile(Descriptor(::open(path.c_str(), kLockFileFlags | O_CREAT, 0600)));
}

LockFile::Outcome LockFile::try_lock_shared() const { return try_flock(fd(), LOCK_SH); }

LockFile::Outcome LockFile::try_lock_exclusive() const { return try_flock(fd(), LOCK_EX); }

void LockFile::unlock() const { flock(fd(), LOCK_UN); }

void LockFile::append_byte() const { [[maybe_unused]] const ssize_t written = write(fd(), "+", 1); }

}  // namespace tensorspan::os
