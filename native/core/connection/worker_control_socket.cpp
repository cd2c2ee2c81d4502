#include "core/connection/worker_control_socket.h"

#include <cstring>

#include "core/base/error.h"
#include "core/link/wire.h"

namespace tensorspan {

WorkerControlSocket::WorkerControlSocket(Descriptor socket, Origin origin)
    : host_(os::peer_of(socket.get())), socket_(std::move(socket)), origin_(origin) {}

void WorkerControlSocket::report(std::string_view line) {
  if (socket_.is_in_forked_child()) return;
  const std::lock_guard lock(mutex_);
  if (!socket_) return;
  // The socket is full only for a host that has stopped reading. What is left then goes before the next report.
  if (unsent_.size() < wire::kMaxControlMessage) unsent_.append(line) += '\n';
  unsent_.erase(0, os::send_some(socket_.get(), std::as_bytes(std::span(unsent_))).value_or(unsent_.size()));
}

std::optional<os::Arrival> WorkerControlSocket::receive_descriptors() {
  if (socket_.is_in_forked_child()) return std::nullopt;
  const std::lock_guard lock(mutex_);
  std::byte byte{};
  return socket_ ? os::receive_some(socket_.get(), {&byte, 1}) : std::nullopt;
}

std::optional<std::vector<std::string>> WorkerControlSocket::receive_messages() {
  if (socket_.is_in_forked_child()) return std::nullopt;
  const std::lock_guard lock(mutex_);
  char buffer[16384];
  const auto arrival =
      socket_ ? os::receive_some(socket_.get(), std::as_writable_bytes(std::span(buffer))) : std::nullopt;
  if (!arrival) return std::nullopt;
  unread_.append(buffer, arrival->size);

  std::vector<std::string> messages;
  std::string_view rest = unread_;
  for (uint32_t length = 0; rest.size() >= sizeof length; rest.remove_prefix(sizeof length + length)) {
    std::memcpy(&length, rest.data(), sizeof length);
    if (const size_t size = sizeof length + length; size > wire::kMaxControlMessage) {
      fail(Code::Protocol, "The worker received a malformed message: a control message has ", size, " bytes.");
    } else if (size > rest.size()) {
      break;
    }
    messages.emplace_back(rest.substr(sizeof length, length));
  }
  unread_.erase(0, unread_.size() - rest.size());
  return messages;
}

void WorkerControlSocket::close() {
  if (socket_.is_in_forked_child()) return;
  const std::lock_guard lock(mutex_);
  if (socket_) os::hang_up(socket_.get());
  socket_.reset();
}

}  // namespace tensorspan
