#pragma once

#include <functional>
#include <optional>
#include <span>
#include <thread>
#include <unordered_map>
#include <vector>

#include "core/base/error.h"
#include "core/file/file.h"
#include "core/link/device_link.h"
#include "core/link/holds.h"
#include "core/link/notice_socket.h"
#include "core/os/identity.h"
#include "core/tensor/tensor.h"

namespace tensorspan {

/// What this process shares with one peer: which segments each has, and which blocks each holds for the other. It
/// turns tensors into frames and back; a transport carries the frames. Thread-safe.
///
/// A thread of its own serves the socket, so segments arrive and blocks are freed while the language's runtime is busy.
class Link {
 public:
  struct Received {
    std::vector<Tensor> tensors;
    /// Set, and `tensors` empty, when a record was bad. The body can still say which call that fails.
    std::optional<Error> refusal;
    std::span<const std::byte> body;
  };

  /// `on_hang_up` runs on the link's thread when the peer closes its end.
  explicit Link(Descriptor socket, std::function<void()> on_hang_up = {});
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  /// Drops all that was held for the peer, which must no longer touch it. Borrowed blocks stay valid, and
  /// the pages around them are discarded once their maker has ended.
  ~Link();

  /// Replaces `head` with the bytes of a frame that come before a body of `body_size` bytes. The tensors must
  /// have passed `share_all`. The frame must then be sent, or its blocks stay held for as long as the link lasts.
  void pack(std::vector<Tensor> tensors, size_t body_size, std::vector<std::byte>& head);

  /// Throws `Code::Protocol` when even the body cannot be found.
  Received unpack(std::span<const std::byte> frame);

  /// Tells the peer that this side is going.
  void hang_up() { socket_.hang_up(); }

  /// Says that the peer neither started this process nor was started by it, so that either may outlive the other. For
  /// before the first frame. `pid` is 0 where it is unknown. A forked child closes its copy of such a link's socket.
  void mark_independent(pid_t pid);
  bool is_independent() const { return is_independent_; }

  /// Says that the peer started this process. If this one also serves, its host and its clients may outlive it with
  /// one another's blocks. For before the first frame.
  void mark_host();

  /// Ends the frames of an independent link. It lives on by itself until neither side holds a block of the other's, or
  /// the peer's process has ended.
  static void part(std::unique_ptr<Link> link);

  /// Whether the peer holds device memory that would end with this process.
  bool lends_mortal_memory() { return loans_.has_any(ends_with_this_process); }
  /// Tells the peer that this process has shut down, and stays only for the sake of that memory.
  void announce_lingering() { debts_->add({wire::NoticeKind::Linger, 0, 0, 0, 0}); }
  /// Whether the peer has said so.
  bool is_peer_lingering() const { return has_peer_shut_down_; }
  /// Whether such memory of the peer's is in use here.
  bool borrows_mortal_memory() { return devices_->borrows_mortal_memory(); }

 private:
  struct PeerSegment {
    /// Null when it could not be mapped, for the reason in `failure`.
    SegmentPtr segment;
    std::string failure;
    /// In place of a segment.
    FilePtr file;
    /// The descriptor that announced the segment. Its claims cover the blocks that the peer lends from there.
    std::shared_ptr<Descriptor> cover;
  };

  struct Announced {
    std::weak_ptr<void> owner;
    /// For a segment of another's: the description that a peer which may outlive this process was given.
    std::shared_ptr<Claims> claims;
  };

  using MappedAliases = std::unordered_map<uint32_t, StoragePtr>;

  void serve(const std::function<void()>& on_hang_up);
  void run(const std::function<void()>& on_hang_up);
  void claim_borrowed();
  bool drain();
  void receive(const wire::Notice& notice, Descriptor attachment);
  void announce(const std::shared_ptr<void>& owner, const wire::Notice& notice, int fd);
  void announce_snapshots(const SegmentPtr& segment);
  void pass_on(Block& block);
  void announce_source(Storage& storage);
  DeviceLink::Place prepare_device(cuda::DeviceStorage& storage);
  bool take_hold(const StoragePtr& block, const wire::TensorRecord& record);
  void locate(const StoragePtr& storage, wire::TensorRecord& record,
              std::unordered_map<const Storage*, uint32_t>& aliases);
  void collect_retired(std::vector<wire::Notice>& notices);
  PeerSegment find_segment(uint64_t id);
  StoragePtr map_file(const wire::TensorRecord& record, MappedAliases& aliases);
  StoragePtr view_snapshot(const wire::TensorRecord& record, MappedAliases& aliases);
  StoragePtr take_return(const wire::TensorRecord& record);
  StoragePtr resolve(const wire::TensorRecord& record);
  StoragePtr resolve_on_device(const wire::TensorRecord& record, const wire::DeviceTrailer& trailer);
  void read_tensor(std::span<const std::byte>& records, Received& received, MappedAliases& aliases);

  NoticeSocket socket_;
  Loans loans_;
  std::shared_ptr<Debts> debts_ = std::make_shared<Debts>();
  std::shared_ptr<DeviceLink> devices_ = std::make_shared<DeviceLink>(debts_);
  std::atomic<bool> has_peer_shut_down_{false};
  std::mutex segments_mutex_;
  std::unordered_map<uint64_t, PeerSegment> peer_segments_;
  std::mutex announce_mutex_;
  std::unordered_map<uint64_t, Announced> announced_;
  std::atomic<uint64_t> sources_closed_{0};
  /// Set for a peer that may outlive this process.
  std::optional<pid_t> peer_pid_;
  bool is_independent_ = false;
  /// Stands for the peer in `open_for_borrower`.
  uint64_t borrower_id_ = os::random_id() >> 2;
  /// Set by the first of `part` and the end of the thread. The second deletes the link.
  std::atomic<bool> is_half_done_{false};
  std::thread thread_;
};

}  // namespace tensorspan
