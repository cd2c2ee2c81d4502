#include "core/link/pending_notices.h"

#include <algorithm>

namespace tensorspan {

void PendingNotices::add(const wire::Notice& notice) {
  const std::lock_guard lock(mutex_);
  if (is_discarding_) return;
  notices_.push_back(notice);
  if (notice.kind == wire::NoticeKind::Keep) ++kept_blocks_;
  if (notice.kind == wire::NoticeKind::Drop) --kept_blocks_;
  has_any_.store(true, std::memory_order_release);
  had_traffic_ = true;
  if (std::exchange(is_quiet_, false)) wake_signal_.send();
}

void PendingNotices::take(std::vector<wire::Notice>& out, size_t most) {
  if (!has_any_.load(std::memory_order_acquire)) return;
  const std::lock_guard lock(mutex_);
  const auto end = notices_.begin() + static_cast<ptrdiff_t>(std::min(most, notices_.size()));
  out.insert(out.end(), notices_.begin(), end);
  notices_.erase(notices_.begin(), end);
  has_any_.store(!notices_.empty(), std::memory_order_release);
}

void PendingNotices::discard() {
  const std::scoped_lock lock(peer_mutex_, mutex_);
  is_discarding_ = true;
  notices_ = {};
  peer_socket_ = nullptr;
}

bool PendingNotices::are_over() {
  const std::lock_guard lock(mutex_);
  return kept_blocks_ == 0 && notices_.empty();
}

void PendingNotices::set_outliving_peer(NoticeSocket& socket, os::ProcessId peer) {
  const std::lock_guard lock(peer_mutex_);
  peer_socket_ = &socket;
  peer_process_ = peer;
}

void PendingNotices::report_recipient(uint64_t segment, uint64_t offset, os::ProcessId recipient, bool may_wait) {
  if (fork_detector_.inherited()) return;
  const std::lock_guard lock(peer_mutex_);
  if (peer_socket_ == nullptr || (recipient == peer_process_ && recipient != 0)) return;
  const wire::Notice notice{wire::NoticeKind::PassedOn, segment, offset, static_cast<uint64_t>(recipient), 0};
  if (may_wait) return add(notice);
  peer_socket_->send({&notice, 1});
}

bool PendingNotices::go_quiet() {
  const std::lock_guard lock(mutex_);
  is_quiet_ = !std::exchange(had_traffic_, false) && notices_.empty();
  return is_quiet_;
}

}  // namespace tensorspan
