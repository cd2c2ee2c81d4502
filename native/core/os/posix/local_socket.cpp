#include "core/os/local_socket.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "core/base/error.h"
#include "core/os/posix/close_on_exec.h"

namespace tensorspan::os {
namespace {

constexpr int kInheritedSocket = 3;
constexpr size_t kMostAttachments = 8;

class UnixAddress {
 public:
  explicit UnixAddress(const std::string& bytes) {
    if (bytes.size() >= sizeof address_.sun_path) fail(Code::System, "The address of a local socket is too long.");
    address_.sun_family = AF_UNIX;
    std::memcpy(address_.sun_path, bytes.data(), bytes.size());
    size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + bytes.size());
  }

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }
  socklen_t size;

 private:
  sockaddr_un address_{};
};

/// A message of one part, with room for attachments.
struct SocketMessage {
  SocketMessage(void* bytes, size_t size) : part{bytes, size} {
    header.msg_iov = &part;
    header.msg_iovlen = 1;
  }

  void use_room_for(size_t count) {
    header.msg_control = room;
    header.msg_controllen = static_cast<socklen_t>(CMSG_SPACE(count * sizeof(int)));
  }

  iovec part;
  msghdr header{};
  alignas(cmsghdr) char room[sizeof(cmsghdr) + sizeof(size_t) + kMostAttachments * sizeof(int)]{};
};

Descriptor open_local_socket() {
  Descriptor socket(cloexec::socket());
  if (!socket) fail_system("create a socket");
  return socket;
}

}  // namespace

std::pair<Descriptor, Descriptor> open_socket_pair() {
  int ends[2];
  if (cloexec::socketpair(ends) != 0) fail_system("create a pair of sockets");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

Descriptor take_inherited_socket() {
  close_on_exec(kInheritedSocket);
  return Descriptor(kInheritedSocket);
}

Descriptor listen_at(const std::string& address) {
  const UnixAddress place(address);
  Descriptor listener = open_local_socket();
  if (bind(listener.get(), place.get(), place.size) == 0 && listen(listener.get(), SOMAXCONN) == 0) return listener;
  if (errno != EADDRINUSE) fail_system("listen on a local socket");
  return {};
}

Descriptor accept_from(int listener) {
  Descriptor client(cloexec::accept(listener));
  if (!client && errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) fail_system("accept a client");
  return client;
}

std::variant<Descriptor, DialFailure> dial(const std::string& address) {
  const UnixAddress place(address);
  Descriptor socket = open_local_socket();
  if (connect(socket.get(), place.get(), place.size) == 0) return socket;
  if (errno == ECONNREFUSED || errno == ENOENT) return DialFailure::Absent;
  if (errno != EAGAIN) fail_system("connect to a Python process");
  return DialFailure::Busy;
}

// POSIX has no call for this. Linux has the first way, and macOS the second.
SocketPeer peer_of(int socket) {
#ifdef SO_PEERCRED
  ucred peer{};
  socklen_t size = sizeof peer;
  const bool is_known = getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0;
#else
  struct {
    pid_t pid;
    uid_t uid;
    gid_t gid;
  } peer{};
  socklen_t size = sizeof peer.pid;
  getsockopt(socket, SOL_LOCAL, LOCAL_PEERPID, &peer.pid, &size);
  const bool is_known = getpeereid(socket, &peer.uid, &peer.gid) == 0;
#endif
  if (!is_known) fail_system("identify the process at the other end of a socket");
  return {peer.pid, std::to_string(peer.uid), peer.uid == geteuid()};
}

std::optional<size_t> send_some(int socket, std::span<const std::byte> bytes, std::span<const int> attachments) {
  if (attachments.size() > kMostAttachments) fail(Code::InvalidArgument, "A socket cannot take so many descriptors.");
  SocketMessage message(const_cast<std::byte*>(bytes.data()), bytes.size());
  if (!attachments.empty()) {
    message.use_room_for(attachments.size());
    auto* rights = reinterpret_cast<cmsghdr*>(message.room);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = static_cast<socklen_t>(CMSG_LEN(attachments.size_bytes()));
    std::memcpy(CMSG_DATA(rights), attachments.data(), attachments.size_bytes());
  }
  for (;;) {
    const ssize_t sent = sendmsg(socket, &message.header, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0) return static_cast<size_t>(sent);
    if (errno == EAGAIN) return 0;
    if (errno == EPIPE || errno == ECONNRESET || errno == ENOTCONN) return std::nullopt;
    if (errno != EINTR)
      fail_system(attachments.empty() ? "write to a socket" : "pass shared memory to another process");
  }
}

std::optional<Arrival> receive_some(int socket, std::span<std::byte> buffer) {
  SocketMessage message(buffer.data(), buffer.size());
  message.use_room_for(kMostAttachments);
  ssize_t size = 0;
  do {
    size = cloexec::recvmsg(socket, message.header);
  } while (size < 0 && errno == EINTR);
  if (size < 0 && errno == EAGAIN) return Arrival{};
  if (size <= 0) return std::nullopt;

  // The kernel ends a read at each message that has attachments, so there is at most one list of them.
  Arrival arrival{static_cast<size_t>(size), {}, (message.header.msg_flags & MSG_CTRUNC) != 0};
  const cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  if (rights == nullptr || rights->cmsg_level != SOL_SOCKET || rights->cmsg_type != SCM_RIGHTS) return arrival;
  for (size_t i = 0; i < kMostAttachments && CMSG_LEN((i + 1) * sizeof(int)) <= rights->cmsg_len; ++i) {
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(rights) + i * sizeof fd, sizeof fd);
    cloexec::adopt_received(fd);
    arrival.attachments.emplace_back(fd);
  }
  return arrival;
}

void stop_sending(int socket) { shutdown(socket, SHUT_WR); }

void hang_up(int socket) { shutdown(socket, SHUT_RDWR); }

}  // namespace tensorspan::os
