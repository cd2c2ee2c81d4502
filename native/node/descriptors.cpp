#include "node/descriptors.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <unordered_map>
#include <utility>

#include "node/binding.h"
#include "node/state.h"

namespace tensorspan {
namespace {

using Inode = std::pair<dev_t, ino_t>;

Inode inode_of(int fd) {
  struct stat status = {};
  return fstat(fd, &status) == 0 ? Inode{status.st_dev, status.st_ino} : Inode{};
}

/// A Node stream closes its descriptor with no word to us, and the number is then reused. The inode tells the two
/// apart.
struct HandedOver {
  explicit HandedOver(napi_env) {}
  ~HandedOver() {
    for (const auto& [fd, inode] : inodes) {
      if (inode_of(fd) == inode) close(fd);
    }
  }

  std::unordered_map<int, Inode> inodes;
};

Napi::Array hand_over_both(Napi::Env env, Descriptor first, Descriptor second) {
  const napi_value numbers[] = {hand_over(env, std::move(first)), hand_over(env, std::move(second))};
  Napi::Array pair = Napi::Array::New(env, 2);
  pair.Set(0U, numbers[0]);
  pair.Set(1U, numbers[1]);
  return pair;
}

Napi::Array open_pipe(const Napi::CallbackInfo& info) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) fail_system("create a pipe for a worker");
  return hand_over_both(info.Env(), Descriptor(ends[0]), Descriptor(ends[1]));
}

Napi::Array open_sockets(const Napi::CallbackInfo& info) {
  auto [first, second] = socket_pair();
  return hand_over_both(info.Env(), std::move(first), std::move(second));
}

Napi::Boolean has_input(const Napi::CallbackInfo& info) {
  pollfd pipes[] = {{static_cast<int>(to_integer(info[0])), POLLIN, 0},
                    {static_cast<int>(to_integer(info[1])), POLLIN, 0}};
  return Napi::Boolean::New(info.Env(), poll(pipes, 2, 0) > 0);
}

void close_descriptor(const Napi::CallbackInfo& info) {
  const auto fd = static_cast<int>(to_integer(info[0]));
  state<HandedOver>(info.Env()).inodes.erase(fd);
  close(fd);
}

}  // namespace

std::pair<Descriptor, Descriptor> socket_pair() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) fail_system("create a socket for a worker");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

napi_value hand_over(napi_env env, Descriptor descriptor) {
  state<HandedOver>(env).inodes[descriptor.get()] = inode_of(descriptor.get());
  return from_integer(env, descriptor.release());
}

void register_descriptors(Napi::Object exports) {
  define(exports, "openPipe", open_pipe);
  define(exports, "openSockets", open_sockets);
  define(exports, "hasInput", has_input);
  define(exports, "closeDescriptor", close_descriptor);
}

}  // namespace tensorspan
