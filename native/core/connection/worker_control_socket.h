#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/os/local_socket.h"
#include "core/os/unforked_descriptor.h"

namespace tensorspan {

/// The worker's end of a control socket, which takes reports to the host and brings control messages. Nothing here
/// blocks, and all of it is thread-safe. To a forked child, the host has gone.
class WorkerControlSocket {
 public:
  enum class Origin { Inherited, Accepted };

  WorkerControlSocket(Descriptor socket, Origin origin);

  Origin origin() const { return origin_; }
  const os::SocketPeer& host() const { return host_; }
  /// Has input when the host has sent something or has gone. It is -1 after `close`.
  int descriptor() const { return socket_.get(); }

  /// Sends a line of JSON, given without its newline. Does nothing once the host has gone.
  void report(std::string_view line);

  /// The host's first byte, with the descriptors of the handshake. Returns nothing once the host has gone.
  std::optional<os::Arrival> receive_descriptors();
  /// The whole messages that have arrived. Returns nothing once the host has gone. Throws `Code::Protocol` when the
  /// next message is too long.
  std::optional<std::vector<std::string>> receive_messages();

  /// For the thread that waits on `descriptor`.
  void close();

 private:
  std::mutex mutex_;
  os::SocketPeer host_;
  os::UnforkedDescriptor socket_;
  Origin origin_;
  std::string unsent_;
  std::string unread_;
};

}  // namespace tensorspan
