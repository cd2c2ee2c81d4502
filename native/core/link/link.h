#pragma once

#include <functional>
#include <span>
#include <thread>
#include <vector>

#include "core/link/frame_reader.h"
#include "core/link/frame_writer.h"

namespace tensorspan {

/// What this process shares with one peer: which segments each has, and which blocks each holds for the other. It
/// turns tensors into frames and back, and a transport carries the frames. Thread-safe.
///
/// A thread of its own serves the socket, so segments arrive and blocks are freed while the language's runtime is busy.
class Link {
 public:
  using Received = FrameReader::Received;

  /// `on_hang_up` runs on the link's thread when the peer closes its end.
  explicit Link(Descriptor socket, std::function<void()> on_hang_up = {});
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  /// Drops all that was held for the peer, which must no longer touch it. Borrowed blocks stay valid, and
  /// the pages around them are discarded once their maker has ended.
  ~Link();

  /// See `FrameWriter::pack` and `FrameReader::unpack`.
  void pack(std::vector<Tensor> tensors, size_t body_size, std::vector<std::byte>& head) {
    writer_.pack(std::move(tensors), body_size, head);
  }
  Received unpack(std::span<const std::byte> frame) { return reader_.unpack(frame); }

  /// Tells the peer that this side is going.
  void hang_up() { socket_.hang_up(); }

  // Unless one of the next two is called before the first frame, this process started the peer, and outlives it.

  /// Says that the peer, whose process is `peer`, started this process. If this process also serves, its host and its
  /// clients may outlive it with one another's blocks.
  void mark_host(os::ProcessId peer);
  /// Says that neither process started the other, so that either may outlive the other. `peer` is 0 where it is
  /// unknown. A forked child closes its copy of such a link's socket.
  void mark_independent(os::ProcessId peer);
  bool is_independent() const { return is_independent_; }

  /// Ends the frames of an independent link. The link then deletes itself once neither side holds a block of the
  /// other's, or the peer's process has ended.
  static void close_when_unused(std::unique_ptr<Link> link);

  /// Whether the peer still holds a block that this process has sent it.
  bool lends(const Storage& block) {
    return loans_.has_any([&](Storage& lent) { return &lent == &block; });
  }
  /// Whether the peer holds exported memory of this process's: device memory that ends with the process that made it.
  bool lends_exported_memory() { return loans_.has_any(ends_with_this_process); }
  /// Whether exported memory that came from the peer is in use here.
  bool borrows_exported_memory() { return devices_->borrows_exported_memory(); }
  /// Tells the peer that this process has shut down, and stays only for the sake of its exported memory.
  void announce_lingering() { pending_->add({wire::NoticeKind::Linger, 0, 0, 0, 0}); }
  bool is_peer_lingering() const { return is_peer_lingering_; }

 private:
  void run(const std::function<void()>& on_hang_up);
  void serve_socket();
  bool drain();
  void receive(const wire::Notice& notice, Descriptor attachment);

  NoticeSocket socket_;
  Loans loans_;
  std::shared_ptr<PendingNotices> pending_ = std::make_shared<PendingNotices>();
  std::shared_ptr<DeviceLink> devices_ = std::make_shared<DeviceLink>(pending_);
  PeerSegments peer_segments_;
  FrameWriter writer_{socket_, loans_, *pending_, *devices_};
  FrameReader reader_;
  std::atomic<bool> is_peer_lingering_{false};
  bool is_independent_ = false;
  /// Both `close_when_unused` and the link's thread finish with the link, in either order. The first to finish sets
  /// this flag, and the second, finding it set, deletes the link.
  std::atomic<bool> has_one_user_finished_{false};
  std::thread thread_;
};

}  // namespace tensorspan
