#include "core/os/descriptor.h"

#include <fcntl.h>
#include <unistd.h>

#include "core/os/limits.h"

namespace tensorspan {

void Descriptor::close(int fd) { ::close(fd); }

Descriptor os::duplicate(int fd) { return Descriptor(fcntl(fd, F_DUPFD_CLOEXEC, 0)); }

void os::close_on_exec(int fd) { fcntl(fd, F_SETFD, FD_CLOEXEC); }

size_t os::descriptor_limit() { return limit_on(Limit::Descriptors).value_or(SIZE_MAX); }

}  // namespace tensorspan
