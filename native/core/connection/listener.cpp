#include "core/connection/listener.h"

#include "core/base/protocol.h"
#include "core/connection/names.h"

namespace tensorspan {

std::unique_ptr<Listener> Listener::open(std::string_view name) {
  const os::LocalName local_name = to_local_name(name);
  auto reservation = os::reserve_address(local_name);
  Descriptor socket = reservation ? os::listen_at(os::address_of(local_name)) : Descriptor();
  return std::unique_ptr<Listener>(socket ? new Listener(std::move(reservation), std::move(socket)) : nullptr);
}

std::shared_ptr<WorkerControlSocket> Listener::accept() {
  Descriptor socket = os::accept_from(descriptor());
  if (!socket) return nullptr;
  auto control = std::make_shared<WorkerControlSocket>(std::move(socket), WorkerControlSocket::Origin::Accepted);
  // An address may have no permissions, so the kernel's word on the host's user is the only guard.
  if (control->host().is_same_user) return control;
  control->report(R"({"protocol": )" + std::to_string(protocol::kVersion) +
                  R"(, "error": "Only its own user may connect.", "code": "ERR_CONNECT"})");
  return nullptr;
}

}  // namespace tensorspan
