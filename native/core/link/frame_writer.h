#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "core/link/device_link.h"
#include "core/link/loans.h"
#include "core/tensor/tensor.h"

namespace tensorspan {

/// The part of a `Link` that turns tensors into frames. It announces their segments and lends their blocks.
/// Thread-safe.
class FrameWriter {
 public:
  FrameWriter(NoticeSocket& socket, Loans& loans, PendingNotices& pending, DeviceLink& devices)
      : socket_(socket), loans_(loans), pending_(pending), devices_(devices) {}

  /// Replaces `head` with the bytes of a frame that come before a body of `body_size` bytes. The tensors must
  /// have passed `share_all`. The frame must then be sent, or its blocks stay held for as long as the link lasts.
  void pack(std::vector<Tensor> tensors, size_t body_size, std::vector<std::byte>& head);

  /// Says that the peer, whose process is `peer`, may outlive this process. Call it before the first frame.
  void set_outliving_peer(os::ProcessId peer) { outliving_peer_ = peer; }
  /// Stands for the peer in `open_for_borrower`.
  uint64_t borrower_id() const { return borrower_id_; }
  /// For when the link has closed.
  void forget_announcements() { announced_.clear(); }

 private:
  struct Announced {
    std::weak_ptr<void> owner;
    /// For a segment that another process made: the description that an outliving peer was given.
    std::shared_ptr<Claims> claims;
  };
  using Aliases = std::unordered_map<const Storage*, uint32_t>;

  void announce(const std::shared_ptr<void>& owner, const wire::Notice& notice, int fd);
  void announce_snapshots(const SegmentPtr& segment);
  void pass_on(Block& block);
  void announce_source(Storage& storage);
  DeviceLink::Place prepare_device(cuda::DeviceStorage& storage);
  bool take_hold(const StoragePtr& block, const wire::TensorRecord& record);
  void locate(const StoragePtr& storage, wire::TensorRecord& record, Aliases& aliases);
  void collect_retired(std::vector<wire::Notice>& notices);

  NoticeSocket& socket_;
  Loans& loans_;
  PendingNotices& pending_;
  DeviceLink& devices_;
  std::optional<os::ProcessId> outliving_peer_;
  uint64_t borrower_id_ = os::random_id() >> 2;
  std::mutex announce_mutex_;
  std::unordered_map<uint64_t, Announced> announced_;
  /// How many segments and files this process had closed when `collect_retired` last looked.
  std::atomic<uint64_t> sources_closed_{0};
};

}  // namespace tensorspan
