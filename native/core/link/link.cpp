#include "core/link/link.h"

#include "core/os/fork.h"
#include "core/os/thread.h"
#include "core/os/wait.h"

namespace tensorspan {
namespace {

/// How long a release may wait for a frame to ride on.
constexpr double kFlushSeconds = 0.02;
constexpr size_t kNoticesPerWrite = 400;

}  // namespace

Link::Link(Descriptor socket, std::function<void()> on_hang_up)
    : socket_(std::move(socket)),
      reader_(
          peer_segments_, loans_, pending_, *devices_, [this](const wire::Notice& notice) { receive(notice, {}); },
          [this] { drain(); }),
      thread_(os::start_thread([this, done = std::move(on_hang_up)] { run(done); })) {}

Link::~Link() {
  hang_up();
  if (thread_.joinable()) thread_.join();
  pending_->discard();
  devices_->close();
  // The peer's forked children may have the announced descriptions, so dropping the loans must not unlock them.
  writer_.forget_announcements();
  loans_.retain_what_others_use(writer_.borrower_id());
  peer_segments_.claim_borrowed_blocks(*pending_);
  if (is_independent()) os::stop_closing_in_forks(socket_.fd());
}

void Link::mark_host(os::ProcessId peer) {
  writer_.set_outliving_peer(peer);
  pending_->set_outliving_peer(socket_, peer);
}

void Link::mark_independent(os::ProcessId peer) {
  mark_host(peer);
  is_independent_ = true;
  os::close_in_forks(socket_.fd());
}

// Frames that were never read took holds and carried releases, so the counts are void. Each side lists what it has.
void Link::close_when_unused(std::unique_ptr<Link> link) {
  for (const BlockPtr& block : live_blocks()) {
    if (Borrowing* borrowed = Borrowing::from(*block, *link->pending_)) borrowed->keep();
  }
  link->devices_->keep_all();
  link->devices_->close();
  link->pending_->add({wire::NoticeKind::EndOfFrames, 0, 0, 0, 0});
  link->loans_.note_end_of_frames(Loans::Side::Own);
  if (Link* unowned = link.release(); unowned->has_one_user_finished_.exchange(true)) delete unowned;
}

void Link::run(const std::function<void()>& on_hang_up) {
  try {
    serve_socket();
  } catch (const std::exception&) {
    hang_up();
  }
  if (on_hang_up) on_hang_up();
  if (!has_one_user_finished_.exchange(true)) return;
  thread_.detach();
  delete this;
}

void Link::serve_socket() {
  std::vector<wire::Notice> notices;
  for (bool is_open = true; is_open;) {
    os::Watch sources[] = {{socket_.fd()}, {pending_->wake_signal().waiting_end()}};
    os::wait(sources, pending_->go_quiet() ? os::kForever : kFlushSeconds);
    if (sources[0].is_ready) is_open = drain();
    if (sources[1].is_ready) {
      pending_->wake_signal().clear();
      continue;
    }
    // This thread sends only when there is room, so it never waits for a peer that is sending too.
    do {
      notices.clear();
      if (socket_.has_room()) pending_->take(notices, kNoticesPerWrite);
      if (!notices.empty()) socket_.send(notices);
    } while (notices.size() == kNoticesPerWrite);
    if (loans_.are_over() && pending_->are_over()) hang_up();
  }
}

bool Link::drain() {
  return socket_.drain([this](const wire::Notice& notice, Descriptor file) { receive(notice, std::move(file)); });
}

void Link::receive(const wire::Notice& notice, Descriptor attachment) {
  using enum wire::NoticeKind;
  switch (notice.kind) {
    case Announce:
      if (notice.extra == wire::kDeviceSegment || notice.extra == wire::kExporter) {
        return devices_->receive_announcement(notice, std::move(attachment));
      }
      return peer_segments_.add(notice, std::move(attachment));
    case Retire:
      devices_->receive_retirement(notice);
      return peer_segments_.remove(notice.segment);
    case Release:
    case ReleaseClaimed:
      return loans_.release(notice);
    case Keep:
    case Drop:
      loans_.amend(notice);
      return;
    case PassedOn:
      if (const StoragePtr block = loans_.amend(notice)) {
        Borrowing::pass_on(*block, static_cast<os::ProcessId>(notice.amount), true);
      }
      return;
    case EndOfFrames:
      return loans_.note_end_of_frames(Loans::Side::Peer);
    case Linger:
      return is_peer_lingering_.store(true);
  }
}

}  // namespace tensorspan
