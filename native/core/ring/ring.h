#pragma once

#include <atomic>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "core/memory/segment.h"
#include "core/os/wake_signal.h"

namespace tensorspan {

/// Carries frames both ways between two processes, as two byte streams in shared memory. See protocol/README.md.
///
/// Nothing here blocks: a frame that does not fit waits in a backlog, and one larger than the ring goes in pieces. One
/// thread at a time may use the sending half, and one the receiving half. The peer's counters are checked, not trusted.
class Ring {
 public:
  enum class Side { Host, Worker };

  static constexpr size_t kDefaultCapacity = size_t{256} << 10;

  /// Memory for both ends, with a header whose second kibibyte is left free. `capacity`, for each direction, is a power
  /// of two.
  static SegmentPtr create_memory(size_t capacity = kDefaultCapacity);

  /// `peer_wake_signal` is sent when the peer has asked to be woken.
  Ring(SegmentPtr memory, Side side, os::WakeSignal peer_wake_signal);

  // Sending

  /// Sends `head` and `body` as one frame.
  void send(std::span<const std::byte> head, std::span<const std::byte> body);
  /// Moves as much of the backlog as fits. Returns whether none is left.
  bool flush();
  uint64_t bytes_sent() const { return out_.position; }
  /// Asks the peer to wake this side when it has made room. Returns false when there is room already.
  bool request_room();
  /// Whether the peer has asked to be woken by the next bytes.
  bool is_reader_asleep() const { return out_.control->reader_wants_wake.load() != 0; }
  /// Wakes a peer that has asked for that, whether or not it has anything to read.
  void wake_reader() { wake_peer(out_.control->reader_wants_wake); }

  // Receiving

  /// The next frame, if it has all arrived. It is valid until the next call.
  std::optional<std::span<const std::byte>> receive();
  bool has_input() const { return in_.control->written.load(std::memory_order_acquire) != in_.position; }
  /// Asks the peer to wake this side with its next bytes. Returns false, and does not ask, when some are here already.
  bool request_wake();
  void cancel_wake();

 private:
  /// Each field has a pair of cache lines to itself, since processors fetch them in pairs.
  struct Control {
    alignas(128) std::atomic<uint64_t> written;
    alignas(128) std::atomic<uint64_t> consumed;
    alignas(128) std::atomic<uint32_t> reader_wants_wake;
    alignas(128) std::atomic<uint32_t> writer_wants_room;
  };
  struct Stream {
    Control* control;
    std::byte* bytes;
    /// This side's own counter. The copy in shared memory is only ever written.
    uint64_t position = 0;
  };

  size_t distance(uint64_t written, uint64_t consumed) const;
  size_t put(std::span<const std::byte> bytes);
  void publish();
  void take(size_t size, size_t& available);
  void wake_peer(std::atomic<uint32_t>& request);

  SegmentPtr memory_;
  os::WakeSignal peer_wake_signal_;
  size_t capacity_;

  Stream out_{};
  /// The peer's `consumed` when last read. Reading it costs a cache miss, so that waits until the ring seems full.
  uint64_t known_consumed_ = 0;
  std::deque<std::vector<std::byte>> backlog_;
  size_t backlog_sent_ = 0;

  Stream in_{};
  /// The frame in progress, after its length.
  std::vector<std::byte> frame_;
  bool is_frame_whole_ = false;
  bool has_requested_wake_ = false;
};

}  // namespace tensorspan
