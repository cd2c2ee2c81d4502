#include "core/os/descriptor.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

namespace tensorspan {

void Descriptor::close(int fd) { ::close(fd); }

Descriptor os::duplicate(int fd) { return Descriptor(fcntl(fd, F_DUPFD_CLOEXEC, 0)); }

void os::close_on_exec(int fd) { fcntl(fd, F_SETFD, FD_CLOEXEC); }

size_t os::descriptor_limit() {
  rlimit limit{};
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? static_cast<size_t>(limit.rlim_cur) : 0;
}

}  // namespace tensorspan
