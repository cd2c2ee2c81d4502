#include "core/connection/host_connection.h"

#include "core/connection/names.h"

namespace tensorspan {

struct HostConnection::Channels {
  SegmentPtr memory = Ring::create_memory();
  std::pair<Descriptor, Descriptor> link = os::open_socket_pair();
  os::WakeSignal host = os::WakeSignal::create_as_stream();
  os::WakeSignal worker = os::WakeSignal::create();
  /// These stay open when the members above move into the connection.
  std::array<int, kAttachmentCount> attachments{link.second.get(), memory->fd(), worker.waiting_end(),
                                                host.sending_end(), host.waiting_end()};
};

HostConnection::HostConnection(Descriptor control_socket, Channels channels)
    : Connection(std::make_unique<Link>(std::move(channels.link.first)), channels.memory, Ring::Side::Host,
                 std::move(channels.host), std::move(channels.worker)),
      control_(std::move(control_socket), own_wake_signal()),
      worker_link_(std::move(channels.link.second)),
      attachments_(channels.attachments) {}

std::pair<std::unique_ptr<HostConnection>, Descriptor> HostConnection::pair() {
  auto [ours, theirs] = os::open_socket_pair();
  return {std::unique_ptr<HostConnection>(new HostConnection(std::move(ours), {})), std::move(theirs)};
}

std::variant<std::unique_ptr<HostConnection>, os::DialFailure, os::SocketPeer> HostConnection::dial(
    std::string_view name) {
  auto dialled = os::dial(os::address_of(to_local_name(name)));
  if (const auto* failure = std::get_if<os::DialFailure>(&dialled)) return *failure;
  Descriptor& socket = std::get<Descriptor>(dialled);
  const os::SocketPeer server = os::peer_of(socket.get());
  if (!server.is_same_user) return server;
  std::unique_ptr<HostConnection> connection(new HostConnection(std::move(socket), {}));
  connection->server_process_ = server.process;
  connection->link().mark_independent(server.process);
  return connection;
}

void HostConnection::offer() {
  if (!worker_link_) fail(Code::InvalidArgument, "The worker has been given its channels already.");
  const Descriptor closed_afterwards = std::move(worker_link_);
  control_.send_descriptors(attachments_);
}

}  // namespace tensorspan
