#pragma once

#include <string_view>
#include <variant>

#include "core/connection/connection.h"
#include "core/connection/host_control_socket.h"
#include "core/os/local_socket.h"

namespace tensorspan {

/// The host's side of a connection. The host opens every channel, and gives the worker its ends in `offer`.
/// `own_wake_signal` is a stream, and also tells of the control socket's news.
class HostConnection : public Connection {
 public:
  /// For a worker that this process is about to start, and that inherits the descriptor. Destroy the connection only
  /// once that process has ended, since doing so frees the blocks that it holds.
  static std::pair<std::unique_ptr<HostConnection>, Descriptor> pair();

  /// Reaches the server of `name`. If that is another user's process, it is sent nothing, and the result says who it
  /// is.
  static std::variant<std::unique_ptr<HostConnection>, os::DialFailure, os::SocketPeer> dial(std::string_view name);

  HostControlSocket& control() { return control_; }
  /// The process of the server that was dialled, or 0.
  os::ProcessId server_process() const { return server_process_; }

  /// The host's half of the handshake. It comes once, before any control message.
  void offer();

 private:
  struct Channels;

  HostConnection(Descriptor control_socket, Channels channels);

  HostControlSocket control_;
  os::ProcessId server_process_ = 0;
  /// The worker's end of the link, until it has been offered.
  Descriptor worker_link_;
  std::array<int, kAttachmentCount> attachments_;
};

}  // namespace tensorspan
