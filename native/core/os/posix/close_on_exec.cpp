// POSIX sets the flag in a second step, so a program that another thread starts in between inherits the descriptor.
#include "core/os/posix/close_on_exec.h"

#include <fcntl.h>
#include <unistd.h>

#include "core/os/descriptor.h"

namespace tensorspan::os::cloexec {
namespace {

int with_socket_flags(int socket) {
  if (socket < 0) return socket;
  close_on_exec(socket);
  fcntl(socket, F_SETFL, O_NONBLOCK);
  return socket;
}

}  // namespace

int pipe(int (&ends)[2]) {
  if (::pipe(ends) != 0) return -1;
  for (const int end : ends) close_on_exec(end);
  return 0;
}

int socket() { return with_socket_flags(::socket(AF_UNIX, SOCK_STREAM, 0)); }

int socketpair(int (&ends)[2]) {
  if (::socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) return -1;
  for (const int end : ends) with_socket_flags(end);
  return 0;
}

int accept(int listener) { return with_socket_flags(::accept(listener, nullptr, nullptr)); }

ssize_t recvmsg(int socket, msghdr& message) { return ::recvmsg(socket, &message, MSG_DONTWAIT); }

void adopt_received(int fd) { close_on_exec(fd); }

}  // namespace tensorspan::os::cloexec
