#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <vector>

#include "core/base/process_local.h"
#include "core/link/notice_socket.h"
#include "core/link/wire.h"
#include "core/os/identity.h"
#include "core/os/wake_signal.h"

namespace tensorspan {

/// The notices, mostly releases, that this process has yet to send to one peer. They ride on the next frame, and the
/// link's thread sends them if no frame comes. Thread-safe.
class PendingNotices {
 public:
  void add(const wire::Notice& notice);
  /// Moves at most `most` notices to the end of `out`.
  void take(std::vector<wire::Notice>& out, size_t most);
  /// Discards the notices, and all that are added later.
  void discard();
  /// Whether every `Keep` has been followed by its `Drop`, and no notice is left to send.
  bool are_over();

  /// Says that the peer, whose process is `peer`, may outlive this process. `socket` is used until `discard`.
  void set_outliving_peer(NoticeSocket& socket, os::ProcessId peer);
  /// Sends a `PassedOn` if the peer may outlive this process. Unless `may_wait`, it is sent before this returns.
  void report_recipient(uint64_t segment, uint64_t offset, os::ProcessId recipient, bool may_wait);

  /// While notices keep being added, the link's thread looks for them at intervals, so that `add` needs no system call.
  /// This returns true if none was added since the thread last called it. The next `add` then sends `wake_signal`.
  bool go_quiet();
  const os::WakeSignal& wake_signal() const { return wake_signal_; }

 private:
  std::mutex mutex_;
  std::deque<wire::Notice> notices_;
  size_t kept_blocks_ = 0;
  std::atomic<bool> has_any_{false};
  bool had_traffic_ = false;
  bool is_quiet_ = false;
  bool is_discarding_ = false;
  os::WakeSignal wake_signal_ = os::WakeSignal::create();
  ForkDetector fork_detector_;
  std::mutex peer_mutex_;
  NoticeSocket* peer_socket_ = nullptr;
  os::ProcessId peer_process_ = 0;
};

}  // namespace tensorspan
