#include "core/link/link.h"

#include <poll.h>
#include <sys/socket.h>

#include "core/file/file.h"
#include "core/link/bequests.h"
#include "core/os/fork.h"
#include "core/os/thread.h"

namespace tensorspan {
namespace {

/// How long a release may wait for a frame to ride on.
constexpr int kFlushMs = 20;
constexpr size_t kNoticesPerWrite = 400;

bool is_writable(int fd) {
  pollfd socket{fd, POLLOUT, 0};
  return poll(&socket, 1, 0) > 0 && socket.revents == POLLOUT;
}

}  // namespace

Link::Link(Descriptor socket, std::function<void()> on_hang_up)
    : socket_(std::move(socket)), thread_(os::start_thread([this, done = std::move(on_hang_up)] { run(done); })) {}

Link::~Link() {
  hang_up();
  if (thread_.joinable()) thread_.join();
  debts_->cancel();
  devices_->close();
  // The peer's forked children may have these descriptions, so dropping the loans must not unlock them.
  announced_.clear();
  loans_.bequeath(borrower_id_);
  claim_borrowed();
  if (is_independent()) os::stop_closing_in_forks(socket_.fd());
}

void Link::mark_independent(pid_t pid) {
  is_independent_ = true;
  peer_pid_ = pid;
  debts_->set_independent_lender(socket_, pid);
  os::close_in_forks(socket_.fd());
}

void Link::mark_host() {
  ucred host{};
  socklen_t size = sizeof host;
  peer_pid_ = getsockopt(socket_.fd(), SOL_SOCKET, SO_PEERCRED, &host, &size) == 0 ? host.pid : 0;
  debts_->set_independent_lender(socket_, *peer_pid_);
}

/// Frames that were never read took holds and carried releases, so the counts are void. Each side lists what it has.
void Link::part(std::unique_ptr<Link> link) {
  for (const BlockPtr& block : live_blocks()) {
    if (Borrowing* borrowed = Borrowing::from(*block, *link->debts_)) borrowed->keep();
  }
  link->devices_->keep_all();
  link->devices_->close();
  link->debts_->add({wire::NoticeKind::Farewell, 0, 0, 0, 0});
  link->loans_.note_parting(false);
  if (Link* parted = link.release(); parted->is_half_done_.exchange(true)) delete parted;
}

void Link::run(const std::function<void()>& on_hang_up) {
  serve(on_hang_up);
  if (!is_half_done_.exchange(true)) return;
  thread_.detach();
  delete this;
}

void Link::serve(const std::function<void()>& on_hang_up) {
  std::vector<wire::Notice> notices;
  try {
    for (bool is_open = true; is_open;) {
      pollfd sources[] = {{socket_.fd(), POLLIN, 0}, {debts_->bell().fd(), POLLIN, 0}};
      poll(sources, 2, debts_->go_quiet() ? -1 : kFlushMs);
      if (sources[0].revents != 0) is_open = drain();
      if (sources[1].revents != 0) {
        debts_->bell().silence();
        continue;
      }
      // A socket that polls writable has room, so this thread never blocks on a peer that is writing too.
      do {
        notices.clear();
        if (is_writable(socket_.fd())) debts_->take(notices, kNoticesPerWrite);
        if (!notices.empty()) socket_.send(notices);
      } while (notices.size() == kNoticesPerWrite);
      if (loans_.is_wound_up() && debts_->is_wound_up()) hang_up();
    }
  } catch (const std::exception&) {
    hang_up();
  }
  if (on_hang_up) on_hang_up();
}

bool Link::drain() {
  return socket_.drain([this](const wire::Notice& notice, Descriptor file) { receive(notice, std::move(file)); });
}

void Link::receive(const wire::Notice& notice, Descriptor attachment) {
  if (notice.kind == wire::NoticeKind::Release || notice.kind == wire::NoticeKind::Bequeath) {
    return loans_.release(notice);
  }
  if (notice.kind == wire::NoticeKind::Farewell) return loans_.note_parting(true);
  if (notice.kind == wire::NoticeKind::Linger) return has_peer_shut_down_.store(true);
  if (notice.kind > wire::NoticeKind::Release) {
    const StoragePtr block = loans_.amend(notice);
    if (block && notice.kind == wire::NoticeKind::PassedOn) {
      Borrowing::pass_on(*block, static_cast<pid_t>(notice.amount), true);
    }
    return;
  }
  if (notice.kind == wire::NoticeKind::Retire) devices_->receive_retirement(notice);
  if (notice.kind == wire::NoticeKind::Announce &&
      (notice.extra == wire::kDeviceSegment || notice.extra == wire::kExporter)) {
    return devices_->receive_announcement(notice, std::move(attachment));
  }
  const std::lock_guard lock(segments_mutex_);
  if (notice.kind == wire::NoticeKind::Retire) {
    peer_segments_.erase(notice.segment);
  } else if (notice.kind == wire::NoticeKind::Announce) {
    PeerSegment& entry = peer_segments_[notice.segment];
    try {
      if (!attachment) fail(Code::Protocol, "Its descriptor did not arrive; `ulimit -n` may be too low.");
      if (notice.extra == wire::kFile) {
        entry = {nullptr, {}, std::make_shared<File>(std::move(attachment), "a file that a peer mapped"), nullptr};
      } else {
        const SegmentPtr segment = Segment::open(attachment, notice.segment, notice.amount);
        entry = {segment, {}, nullptr, std::make_shared<Descriptor>(std::move(attachment))};
      }
    } catch (const Error& error) {
      entry.failure = error.what();
    }
  }
}

/// Replaces the claims that came with the peer's announcements by claims on just the blocks that are still here.
void Link::claim_borrowed() {
  try {
    for (const BlockPtr& block : live_blocks()) {
      if (Borrowing::from(*block, *debts_) != nullptr) block->claim(block->segment()->claims());
    }
  } catch (const Error&) {
    // The kernel has no memory for a lock. The wider claims stay for as long as this process does.
    for (auto& [id, entry] : peer_segments_) {
      if (entry.cover) entry.cover->release();
    }
  }
  for (auto& [id, entry] : peer_segments_) {
    entry.cover.reset();
    if (entry.segment) sweep(entry.segment, 0, entry.segment->size());
  }
}

}  // namespace tensorspan
