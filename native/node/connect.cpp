#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstddef>
#include <cstring>
#include <string>

#include "node/binding.h"
#include "node/bridge.h"
#include "node/descriptors.h"
#include "node/peers.h"

namespace tensorspan {
namespace {

/// Node's own sockets can neither ask who the peer is nor pass a descriptor.
Napi::Value dial(const Napi::CallbackInfo& info) {
  const std::string name = info[0].As<Napi::String>();
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  if (name.size() >= sizeof address.sun_path) fail(Code::InvalidArgument, "The socket's name is too long.");
  std::memcpy(address.sun_path + 1, name.data(), name.size());
  Descriptor server(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!server) fail_system("create a socket");
  const auto length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
  if (connect(server.get(), reinterpret_cast<const sockaddr*>(&address), length) != 0) {
    if (errno == ECONNREFUSED) return Napi::String::New(info.Env(), "absent");
    if (errno == EAGAIN) return Napi::String::New(info.Env(), "busy");
    fail_system("connect to a Python process");
  }
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(server.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) fail_system("identify a Python process");
  Napi::Object dialed = Napi::Object::New(info.Env());
  dialed.Set("pid", from_integer(info.Env(), peer.pid));
  dialed.Set("uid", from_integer(info.Env(), peer.uid));
  dialed.Set("fd", hand_over(info.Env(), std::move(server)));
  return dialed;
}

Napi::Boolean send_descriptors(const Napi::CallbackInfo& info) {
  const auto numbers = info[1].As<Napi::Array>();
  std::vector<int> descriptors;
  for (uint32_t i = 0; i < numbers.Length(); ++i) descriptors.push_back(static_cast<int>(to_integer(numbers.Get(i))));
  const size_t size = descriptors.size() * sizeof(int);
  std::vector<std::byte> ancillary(CMSG_SPACE(size));
  char byte = 0;
  iovec part{&byte, 1};
  msghdr message{};
  message.msg_iov = &part;
  message.msg_iovlen = 1;
  message.msg_control = ancillary.data();
  message.msg_controllen = ancillary.size();
  auto* header = reinterpret_cast<cmsghdr*>(ancillary.data());
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  header->cmsg_len = CMSG_LEN(size);
  std::memcpy(CMSG_DATA(header), descriptors.data(), size);
  const bool is_sent = sendmsg(static_cast<int>(to_integer(info[0])), &message, MSG_NOSIGNAL) == 1;
  if (!is_sent && errno != EPIPE && errno != ECONNRESET) fail_system("pass shared memory to a Python process");
  return Napi::Boolean::New(info.Env(), is_sent);
}

void mark_independent(const Napi::CallbackInfo& info) {
  peers(info.Env()).get(info[0]).link.mark_independent(static_cast<pid_t>(to_integer(info[1])));
}

}  // namespace

void register_connect(Napi::Object exports) {
  define(exports, "dial", dial);
  define(exports, "sendDescriptors", send_descriptors);
  define(exports, "markIndependent", mark_independent);
}

}  // namespace tensorspan
