#include "core/link/notice_socket.h"

#include <cstring>

#include "core/os/local_socket.h"
#include "core/os/wait.h"

namespace tensorspan {

bool NoticeSocket::has_room() const { return os::wait({fd(), os::Watch::Event::Room}, 0); }

void NoticeSocket::send(std::span<const wire::Notice> notices, int attachment) {
  const std::lock_guard lock(send_mutex_);
  std::span<const int> attachments(&attachment, attachment < 0 ? 0 : 1);
  for (auto rest = std::as_bytes(notices); !rest.empty();) {
    const std::optional<size_t> sent = os::send_some(fd(), rest, attachments);
    if (!sent) return;
    if (*sent == 0) {
      os::wait({fd(), os::Watch::Event::Room}, os::kForever);
    } else {
      rest = rest.subspan(*sent);
      attachments = {};
    }
  }
}

bool NoticeSocket::drain(const Handler& handle) {
  const std::lock_guard lock(drain_mutex_);
  for (;;) {
    std::byte buffer[sizeof(wire::Notice) * 256];
    std::optional<os::Arrival> arrival = os::receive_some(fd(), buffer);
    if (!arrival || arrival->size == 0) return arrival.has_value();
    for (Descriptor& attachment : arrival->attachments) attachments_.push_back(std::move(attachment));

    partial_.insert(partial_.end(), buffer, buffer + arrival->size);
    size_t used = 0;
    for (wire::Notice notice{}; partial_.size() - used >= sizeof notice; used += sizeof notice) {
      std::memcpy(&notice, partial_.data() + used, sizeof notice);
      Descriptor attachment;
      if (notice.kind == wire::NoticeKind::Announce && !attachments_.empty()) {
        attachment = std::move(attachments_.front());
        attachments_.pop_front();
      }
      handle(notice, std::move(attachment));
    }
    partial_.erase(partial_.begin(), partial_.begin() + static_cast<ptrdiff_t>(used));
    if (partial_.empty()) attachments_.clear();
  }
}

void NoticeSocket::hang_up() { os::hang_up(fd()); }

}  // namespace tensorspan
