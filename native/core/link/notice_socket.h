#pragma once

#include <deque>
#include <functional>
#include <mutex>
#include <span>
#include <vector>

#include "core/link/wire.h"
#include "core/os/descriptor.h"

namespace tensorspan {

/// A link's socket. It carries notices, and the descriptors that a frame cannot. Thread-safe.
class NoticeSocket {
 public:
  /// The descriptor is empty when the notice came with none.
  using Handler = std::function<void(const wire::Notice&, Descriptor)>;

  explicit NoticeSocket(Descriptor socket) : socket_(std::move(socket)) {}

  int fd() const { return socket_.get(); }

  bool has_room() const;
  /// Sends `attachment`, unless it is -1, with the first notice. Waits for room. Does nothing once the peer is gone.
  void send(std::span<const wire::Notice> notices, int attachment = -1);

  /// Hands over every notice that has arrived, without waiting. Returns false once the peer is gone.
  bool drain(const Handler& handle);

  /// Makes both ends see the other as gone.
  void hang_up();

 private:
  Descriptor socket_;
  std::mutex send_mutex_;
  std::mutex drain_mutex_;
  std::vector<std::byte> partial_;
  std::deque<Descriptor> attachments_;
};

}  // namespace tensorspan
