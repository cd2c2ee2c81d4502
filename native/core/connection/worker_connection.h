#pragma once

#include <functional>
#include <mutex>

#include "core/connection/connection.h"
#include "core/connection/worker_control_socket.h"

namespace tensorspan {

/// The worker's side of a connection. Any thread may send, and one at a time may receive.
class WorkerConnection : public Connection {
 public:
  /// The worker's half of the handshake, for when `control` has input. Returns null if the host has gone.
  /// `on_host_gone` runs on the link's thread once the link has closed. Throws `Code::Protocol` and `Code::System`.
  static std::unique_ptr<WorkerConnection> accept(std::shared_ptr<WorkerControlSocket> control,
                                                  const std::function<void()>& on_host_gone = {});

  WorkerControlSocket& control() { return *control_; }

  /// Puts a frame on the ring. Returns false if some of it, or of an earlier frame, is left for `flush`.
  bool post(std::span<const std::byte> head, std::span<const std::byte> body);
  /// Works on what `post` left, for about `seconds` at most or until the host has gone. Returns whether none is left.
  bool flush(double seconds);

  /// Returns false if the ring has input. After true, the next input makes `own_wake_signal` ready.
  bool arm();
  /// Returns when the ring has input, when the time is up, or when a signal arrives. A time under a millisecond is
  /// spent spinning, if at all. It may also return for nothing.
  void wait_for_input(double seconds);

 private:
  using Connection::Connection;

  std::shared_ptr<WorkerControlSocket> control_;
  /// The link's thread sets the flag, and may outlive this object.
  std::shared_ptr<std::atomic<bool>> is_host_gone_;
  /// Never held while waiting.
  std::mutex sending_;
};

}  // namespace tensorspan
