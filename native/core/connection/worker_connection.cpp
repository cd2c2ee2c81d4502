#include "core/connection/worker_connection.h"

#include <algorithm>

#include "core/os/wait.h"

namespace tensorspan {

std::unique_ptr<WorkerConnection> WorkerConnection::accept(std::shared_ptr<WorkerControlSocket> control,
                                                           const std::function<void()>& on_host_gone) {
  std::optional<os::Arrival> offer = control->receive_descriptors();
  if (!offer) return nullptr;
  std::vector<Descriptor>& ends = offer->attachments;
  if (ends.size() < kAttachmentCount && offer->has_lost_attachments) {
    fail(Code::System, "It has no descriptors to spare. Raise its `ulimit -n`.");
  }
  if (ends.size() != kAttachmentCount) {
    fail(Code::Protocol, "The worker received a malformed message: it came with ", ends.size(), " descriptors, not ",
         size_t{kAttachmentCount}, ".");
  }

  const SegmentPtr memory = Segment::open(std::move(ends[kMemory]));
  const auto is_host_gone = std::make_shared<std::atomic<bool>>(false);
  auto link = std::make_unique<Link>(std::move(ends[kLink]), [is_host_gone, on_host_gone] {
    *is_host_gone = true;
    if (on_host_gone) on_host_gone();
  });
  if (control->origin() == WorkerControlSocket::Origin::Inherited) {
    link->mark_host(control->host().process);
  } else {
    link->mark_independent(control->host().process);
  }
  std::unique_ptr<WorkerConnection> connection(new WorkerConnection(
      std::move(link), memory, Ring::Side::Worker, os::WakeSignal(std::move(ends[kWorkerWaitingEnd])),
      os::WakeSignal(std::move(ends[kHostWaitingEnd]), std::move(ends[kHostSendingEnd]))));
  connection->control_ = std::move(control);
  connection->is_host_gone_ = is_host_gone;
  return connection;
}

bool WorkerConnection::post(std::span<const std::byte> head, std::span<const std::byte> body) {
  const std::lock_guard lock(sending_);
  ring().send(head, body);
  return ring().flush();
}

// The wake signal belongs to the thread that receives, so a sender naps instead. A full ring has already woken the
// host.
bool WorkerConnection::flush(double seconds) {
  using std::chrono::microseconds;
  const auto start = std::chrono::steady_clock::now();
  for (microseconds nap{20};; nap = std::min(nap + nap / 8, microseconds{5000})) {
    std::this_thread::sleep_for(nap);
    const std::lock_guard lock(sending_);
    const uint64_t before = ring().bytes_sent();
    if (ring().flush()) return true;
    if (ring().bytes_sent() != before) nap = microseconds{20};
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    if (*is_host_gone_ || elapsed.count() > seconds) return false;
  }
}

bool WorkerConnection::arm() {
  own_wake_signal().clear();
  return ring().request_wake();
}

void WorkerConnection::wait_for_input(double seconds) {
  if (spin() || seconds < 1e-3 || !arm()) return;
  if (os::wait({own_wake_signal().waiting_end()}, seconds)) spin_after_waking();
}

}  // namespace tensorspan
