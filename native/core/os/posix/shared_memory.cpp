#include "core/os/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <string>

#include "core/base/error.h"
#include "core/os/identity.h"
#include "core/os/limits.h"
#include "core/os/posix/shared_memory_parts.h"

namespace tensorspan::os {

void size_shared_memory(const Descriptor& memory, size_t size) {
  if (const auto limit = limit_on(Limit::FileSize); limit && size > *limit) {
    fail(Code::System, "Cannot size shared memory to ", size, " bytes: this process's files may have at most ", *limit,
         ". Raise the limit with `ulimit -f`.");
  }
  if (ftruncate(memory.get(), static_cast<off_t>(size)) != 0) {
    fail_system("size shared memory to " + std::to_string(size) + " bytes");
  }
}

Descriptor create_shared_memory(size_t size, Backing backing) {
  if (backing == Backing::Memfd) return create_memfd(size);
  // macOS allows a name 31 characters, and a number below 2^63 has at most 19 digits.
  const std::string name = "/tensorspan-" + std::to_string(random_id() >> 1);
  Descriptor memory(shm_open(name.c_str(), O_RDWR | O_CREAT | O_EXCL, 0600));
  if (!memory) fail_system("create shared memory in /dev/shm");
  shm_unlink(name.c_str());
  size_shared_memory(memory, size);
  return memory;
}

bool reserve_shared_pages([[maybe_unused]] int fd, [[maybe_unused]] size_t offset, [[maybe_unused]] size_t size) {
  // macOS lacks this part of POSIX, and its shared memory is in no file system that could be full.
#if _POSIX_ADVISORY_INFO > 0
  while (const int error = posix_fallocate(fd, static_cast<off_t>(offset), static_cast<off_t>(size))) {
    if (error == ENOSPC || error == ENOMEM) return false;
    errno = error;
    if (error != EINTR) fail_system("reserve shared memory");
  }
#endif
  return true;
}

}  // namespace tensorspan::os
