#include "core/os/range_locks.h"

#include <fcntl.h>

#include <string>

#include "core/base/error.h"

namespace tensorspan::os {
namespace {

struct flock lock_of(ByteRange range, short type) {
  struct flock lock{};
  lock.l_type = type;
  lock.l_start = static_cast<off_t>(range.begin);
  lock.l_len = static_cast<off_t>(range.end - range.begin);
  return lock;
}

}  // namespace

Descriptor open_lock_owner(int fd) {
  return Descriptor(open(("/proc/self/fd/" + std::to_string(fd)).c_str(), O_RDWR | O_CLOEXEC));
}

void lock_range(int owner, ByteRange range) {
  struct flock lock = lock_of(range, F_RDLCK);
  if (fcntl(owner, F_OFD_SETLK, &lock) != 0) fail_system("lock shared memory");
}

void unlock_range(int owner, ByteRange range) {
  struct flock lock = lock_of(range, F_UNLCK);
  fcntl(owner, F_OFD_SETLK, &lock);
}

std::optional<ByteRange> find_other_lock(int owner, ByteRange range) {
  struct flock lock = lock_of(range, F_WRLCK);
  if (fcntl(owner, F_OFD_GETLK, &lock) != 0) return range;
  if (lock.l_type == F_UNLCK) return std::nullopt;
  const auto begin = static_cast<size_t>(lock.l_start);
  return ByteRange{begin, lock.l_len == 0 ? range.end : begin + static_cast<size_t>(lock.l_len)};
}

}  // namespace tensorspan::os
