#pragma once

#include <sys/socket.h>

// The calls that open pipes and sockets, each with its results closed on `exec`. They fail as the plain calls do.
namespace tensorspan::os::cloexec {

int pipe(int (&ends)[2]);
/// The sockets are Unix stream sockets that do not block.
int socket();
int socketpair(int (&ends)[2]);
int accept(int listener);
/// Does not block. The caller passes each descriptor that arrives to `adopt_received`.
ssize_t recvmsg(int socket, msghdr& message);
void adopt_received(int fd);

}  // namespace tensorspan::os::cloexec
