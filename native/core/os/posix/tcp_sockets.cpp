#include "core/os/tcp_sockets.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "core/os/descriptor.h"

namespace tensorspan::os {
namespace {

/// Whether `host` is unspecified, or is `address`, which is of `family`.
template <typename Address>
bool matches_host(const std::string& host, int family, const Address& address) {
  Address wanted{};
  return host == "0.0.0.0" || host == "::" ||
         (inet_pton(family, host.c_str(), &wanted) == 1 && std::memcmp(&wanted, &address, sizeof wanted) == 0);
}

bool is_tcp_socket_at(int fd, const std::string& host, uint16_t port) {
  int type = 0;
  socklen_t size = sizeof type;
  if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &size) != 0 || type != SOCK_STREAM) return false;
  union {
    sockaddr_storage room;
    sockaddr any;
    sockaddr_in v4;
    sockaddr_in6 v6;
  } own{};
  size = sizeof own;
  if (getsockname(fd, &own.any, &size) != 0) return false;
  if (own.any.sa_family == AF_INET)
    return ntohs(own.v4.sin_port) == port && matches_host(host, AF_INET, own.v4.sin_addr);
  return own.any.sa_family == AF_INET6 && ntohs(own.v6.sin6_port) == port &&
         matches_host(host, AF_INET6, own.v6.sin6_addr);
}

}  // namespace

void disown_tcp_sockets(const std::string& host, uint16_t port) {
  const Descriptor nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/dev/fd", ignored)) {
    const int fd = std::atoi(entry.path().filename().c_str());
    if (is_tcp_socket_at(fd, host, port) && dup2(nothing.get(), fd) == fd) close_on_exec(fd);
  }
}

}  // namespace tensorspan::os
