#pragma once

#include <array>
#include <memory>

#include "core/connection/status.h"
#include "core/link/link.h"
#include "core/ring/ring.h"
#include "core/ring/spinner.h"

namespace tensorspan {

/// All that joins a host to one worker on the same machine, whether the host started that worker or dialled it. This is
/// what the two sides have alike, and `HostConnection` and `WorkerConnection` add the control socket. See
/// protocol/README.md for the channels and the handshake.
class Connection {
 public:
  Connection(const Connection&) = delete;

  Link& link() { return *link_; }
  Ring& ring() { return ring_; }
  Status& status() { return status_; }
  /// Watches the ring briefly, and returns whether it has input. For the thread that receives.
  bool spin() { return spinner_.spin(ring_); }
  /// The peer sends this when the ring has asked it to.
  const os::WakeSignal& own_wake_signal() const { return own_wake_signal_; }

 protected:
  /// The descriptors that the host sends in the handshake, in their order.
  enum Attachment : size_t { kLink, kMemory, kWorkerWaitingEnd, kHostSendingEnd, kHostWaitingEnd, kAttachmentCount };

  Connection(std::unique_ptr<Link> link, const SegmentPtr& memory, Ring::Side side, os::WakeSignal own_wake_signal,
             os::WakeSignal peer_wake_signal)
      : link_(std::move(link)),
        ring_(memory, side, std::move(peer_wake_signal)),
        status_(memory),
        own_wake_signal_(std::move(own_wake_signal)),
        spinner_(side) {}

  void spin_after_waking() const { spinner_.spin_after_waking(ring_); }

  /// An independent link outlives its connection, since either side may still use the other's blocks.
  ~Connection() {
    if (link_->is_independent()) Link::close_when_unused(std::move(link_));
  }

 private:
  std::unique_ptr<Link> link_;
  Ring ring_;
  Status status_;
  os::WakeSignal own_wake_signal_;
  Spinner spinner_;
};

}  // namespace tensorspan
