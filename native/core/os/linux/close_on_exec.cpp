#include "core/os/posix/close_on_exec.h"

#include <fcntl.h>
#include <unistd.h>

namespace tensorspan::os::cloexec {

constexpr int kSocketFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;

int pipe(int (&ends)[2]) { return pipe2(ends, O_CLOEXEC); }

int socket() { return ::socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0); }

int socketpair(int (&ends)[2]) { return ::socketpair(AF_UNIX, SOCK_STREAM | kSocketFlags, 0, ends); }

int accept(int listener) { return accept4(listener, nullptr, nullptr, kSocketFlags); }

ssize_t recvmsg(int socket, msghdr& message) { return ::recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC); }

void adopt_received(int) {}

}  // namespace tensorspan::os::cloexec
