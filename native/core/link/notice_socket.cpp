#include "core/link/notice_socket.h"

#include <sys/socket.h>

#include <cerrno>
#include <cstring>

#include "core/base/error.h"

namespace tensorspan {
namespace {

struct Ancillary {
  alignas(cmsghdr) char bytes[CMSG_SPACE(sizeof(int))]{};
};

}  // namespace

void NoticeSocket::send(std::span<const wire::Notice> notices, int attachment) {
  const std::lock_guard lock(send_mutex_);
  for (auto rest = std::as_bytes(notices); !rest.empty();) {
    iovec part{const_cast<std::byte*>(rest.data()), rest.size()};
    msghdr message{};
    message.msg_iov = &part;
    message.msg_iovlen = 1;
    Ancillary ancillary;
    if (attachment >= 0) {
      message.msg_control = ancillary.bytes;
      message.msg_controllen = sizeof ancillary.bytes;
      cmsghdr* header = CMSG_FIRSTHDR(&message);
      header->cmsg_level = SOL_SOCKET;
      header->cmsg_type = SCM_RIGHTS;
      header->cmsg_len = CMSG_LEN(sizeof attachment);
      std::memcpy(CMSG_DATA(header), &attachment, sizeof attachment);
    }
    const ssize_t sent = sendmsg(fd(), &message, MSG_NOSIGNAL);
    if (sent >= 0) {
      rest = rest.subspan(static_cast<size_t>(sent));
      attachment = -1;
    } else if (errno == EPIPE || errno == ECONNRESET) {
      return;
    } else if (errno != EINTR) {
      fail_system("pass shared memory to the other process");
    }
  }
}

bool NoticeSocket::drain(const Handler& handle) {
  const std::lock_guard lock(drain_mutex_);
  for (;;) {
    std::byte buffer[sizeof(wire::Notice) * 256];
    iovec part{buffer, sizeof buffer};
    Ancillary ancillary;
    msghdr message{};
    message.msg_iov = &part;
    message.msg_iovlen = 1;
    message.msg_control = ancillary.bytes;
    message.msg_controllen = sizeof ancillary.bytes;
    const ssize_t received = recvmsg(fd(), &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (received < 0 && errno == EINTR) continue;
    if (received <= 0) return received < 0 && errno == EAGAIN;

    // The kernel ends a read at each descriptor. It drops one that would exceed `ulimit -n`, leaving no header.
    const cmsghdr* header = CMSG_FIRSTHDR(&message);
    if (header != nullptr && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
      for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= header->cmsg_len; at += sizeof(int)) {
        int attachment = -1;
        std::memcpy(&attachment, CMSG_DATA(header) + at, sizeof attachment);
        attachments_.emplace_back(attachment);
      }
    }

    partial_.insert(partial_.end(), buffer, buffer + received);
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

void NoticeSocket::hang_up() { shutdown(fd(), SHUT_RDWR); }

}  // namespace tensorspan
