#pragma once

#include <memory>
#include <string_view>

#include "core/connection/worker_control_socket.h"
#include "core/os/local_address.h"

namespace tensorspan {

/// Holds a server's name, until it is destroyed and no thread waits on `descriptor`. A forked child does not hold it.
class Listener {
 public:
  /// Returns null if the name is in use.
  static std::unique_ptr<Listener> open(std::string_view name);

  /// Has input while a host is waiting.
  int descriptor() const { return socket_.get(); }
  /// Returns null if no host was waiting, or if it was another user's process, which is told why it is refused.
  std::shared_ptr<WorkerControlSocket> accept();

 private:
  Listener(std::unique_ptr<os::AddressReservation> reservation, Descriptor socket)
      : reservation_(std::move(reservation)), socket_(std::move(socket)) {}

  std::unique_ptr<os::AddressReservation> reservation_;
  os::UnforkedDescriptor socket_;
};

}  // namespace tensorspan
