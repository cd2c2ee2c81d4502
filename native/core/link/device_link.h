#pragma once

#include <set>
#include <unordered_map>

#include "core/cuda/ipc.h"
#include "core/link/borrowing.h"

namespace tensorspan {

class BorrowedDeviceBlock;

/// The part of a `Link` that deals in device memory. It loads the driver only for a device tensor. Thread-safe.
class DeviceLink : public std::enable_shared_from_this<DeviceLink> {
 public:
  /// Where a storage is, as its record says.
  struct Place {
    uint64_t segment = 0;
    uint64_t offset = 0;
    wire::DeviceTrailer trailer{};
  };

  explicit DeviceLink(std::shared_ptr<PendingNotices> pending) : pending_(std::move(pending)) {}

  /// Announces the storage's segment if the peer needs that. It takes no hold.
  Place prepare(cuda::DeviceStorage& storage, NoticeSocket& socket);

  void receive_announcement(const wire::Notice& notice, Descriptor attachment);
  void receive_retirement(const wire::Notice& notice);
  bool knows(uint64_t segment);
  /// Forgets the peer's segments, which the blocks that are still held go on mapping.
  void close();

  /// Throws `Code::NoDevice` when this process does not see that GPU.
  static int find_device(const wire::DeviceTrailer& trailer);
  /// Returns the block of a lent record, and takes or gives up the record's hold. After a throw, the caller gives it
  /// up.
  StoragePtr borrow(const wire::TensorRecord& record, const wire::DeviceTrailer& trailer);

  /// Calls `Borrowing::keep` for each borrowed block.
  void keep_all();
  /// Whether this process holds a block from the peer that is valid only while its exporter lives.
  bool borrows_exported_memory();

 private:
  friend class BorrowedDeviceBlock;

  struct PeerSegment {
    wire::Notice announcement{};
    /// The segment stays unmapped until the first record, which says which device it is on.
    Descriptor file;
    cuda::DeviceSegmentPtr segment;
    cuda::ExporterPtr exporter;
  };
  struct Announced {
    std::weak_ptr<void> owner;
    uint64_t serial = 0;
  };

  template <typename Owner, typename GetDescriptor>
  void announce(const std::shared_ptr<Owner>& owner, wire::Origin kind, uint64_t size, NoticeSocket& socket,
                GetDescriptor descriptor);
  void retire(uint64_t segment, uint64_t serial);
  std::shared_ptr<PeerSegment> open_segment(uint64_t id, int device);

  std::shared_ptr<PendingNotices> pending_;
  /// Held across a write to the socket, so the link's thread must never wait for it.
  std::mutex announce_mutex_;
  /// Held while the driver maps a segment.
  std::mutex open_mutex_;
  /// Guards the members below. No segment or block may be dropped while it is held.
  std::mutex mutex_;
  std::unordered_map<uint64_t, Announced> announced_;
  uint64_t last_serial_ = 0;
  std::unordered_map<uint64_t, std::shared_ptr<PeerSegment>> peer_segments_;
  std::set<BorrowedDeviceBlock*> borrowed_;
};

/// Whether `storage` is memory that this process has allocated and that cannot outlive it.
bool ends_with_this_process(Storage& storage);

}  // namespace tensorspan
