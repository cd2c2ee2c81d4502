#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "core/os/descriptor.h"
#include "core/os/identity.h"

// Byte streams between processes of one machine, which can also carry descriptors. No function here blocks or raises
// SIGPIPE, and each throws `Code::System` for a failure that it does not describe. The programs that this process
// starts inherit none of the descriptors.
namespace tensorspan::os {

/// Two sockets that are connected to each other.
std::pair<Descriptor, Descriptor> open_socket_pair();
/// The socket that this process's parent passed after the three standard streams. Call it once.
Descriptor take_inherited_socket();

/// `address` comes from core/os/local_address.h. The result is empty if another socket listens there.
Descriptor listen_at(const std::string& address);
/// The result is empty if no client is waiting.
Descriptor accept_from(int listener);

enum class DialFailure {
  /// Nothing listens at the address.
  Absent,
  /// Too many clients are waiting to be accepted.
  Busy,
};
std::variant<Descriptor, DialFailure> dial(const std::string& address);

/// The process at the other end of a socket, on the kernel's word. For a pair, that is the process that opened it.
struct SocketPeer {
  /// 0 for a process that this one cannot see, such as one in another container.
  ProcessId process;
  /// For messages.
  std::string user;
  bool is_same_user;
};
SocketPeer peer_of(int socket);

/// Returns how many bytes were sent, which is 0 if the socket is full, or nothing if the peer has gone. Copies of
/// `attachments` go with the first byte.
std::optional<size_t> send_some(int socket, std::span<const std::byte> bytes, std::span<const int> attachments = {});

struct Arrival {
  /// 0 if nothing has arrived.
  size_t size = 0;
  std::vector<Descriptor> attachments;
  /// Whether attachments were dropped, as when this process may open no more descriptors.
  bool has_lost_attachments = false;
};
/// Returns nothing once the peer has gone and all that it sent has been read.
std::optional<Arrival> receive_some(int socket, std::span<std::byte> buffer);

/// Makes the peer see the end of the stream. The peer can still send.
void stop_sending(int socket);
/// Makes each end see the other as gone, however many processes have a copy of the socket.
void hang_up(int socket);

}  // namespace tensorspan::os
