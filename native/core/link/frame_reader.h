#pragma once

#include <functional>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/base/error.h"
#include "core/link/device_link.h"
#include "core/link/loans.h"
#include "core/link/peer_segments.h"
#include "core/tensor/tensor.h"

namespace tensorspan {

/// The part of a `Link` that turns frames into tensors. It checks each record and borrows its block. Thread-safe.
class FrameReader {
 public:
  struct Received {
    std::vector<Tensor> tensors;
    /// Set, and `tensors` empty, when a record was bad. The body can still say which call that fails.
    std::optional<Error> refusal;
    std::span<const std::byte> body;
  };

  /// `take_notice` acts on a notice that rode in a frame. `drain_socket` acts on all that the link's socket has.
  FrameReader(PeerSegments& segments, Loans& loans, std::shared_ptr<PendingNotices> pending, DeviceLink& devices,
              std::function<void(const wire::Notice&)> take_notice, std::function<void()> drain_socket)
      : segments_(segments),
        loans_(loans),
        pending_(std::move(pending)),
        devices_(devices),
        take_notice_(std::move(take_notice)),
        drain_socket_(std::move(drain_socket)) {}

  /// Throws `Code::Protocol` when even the body cannot be found.
  Received unpack(std::span<const std::byte> frame);

 private:
  using MappedAliases = std::unordered_map<uint32_t, StoragePtr>;

  PeerSegments::Source find_segment(uint64_t id);
  StoragePtr map_file(const wire::TensorRecord& record, MappedAliases& aliases);
  StoragePtr view_snapshot(const wire::TensorRecord& record, MappedAliases& aliases);
  StoragePtr take_return(const wire::TensorRecord& record);
  StoragePtr resolve(const wire::TensorRecord& record);
  StoragePtr resolve_on_device(const wire::TensorRecord& record, const wire::DeviceTrailer& trailer);
  void read_tensor(std::span<const std::byte>& records, Received& received, MappedAliases& aliases);

  PeerSegments& segments_;
  Loans& loans_;
  std::shared_ptr<PendingNotices> pending_;
  DeviceLink& devices_;
  std::function<void(const wire::Notice&)> take_notice_;
  std::function<void()> drain_socket_;
};

}  // namespace tensorspan
