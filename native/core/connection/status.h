#pragma once

#include <atomic>
#include <cstdint>

#include "core/memory/segment.h"

namespace tensorspan {

/// Counters in a connection's shared memory, by which each side tells the other about calls with no message. So
/// the host can read them while a call holds the GIL, and after the worker has crashed. Thread-safe.
///
/// In a forked child, whose writes would pass for its parent's, they read as 0 and ignore writes.
class Status {
 public:
  /// `memory` is that of the connection's ring, whose header leaves room for the counters.
  explicit Status(SegmentPtr memory)
      : memory_(std::move(memory)), counters_(reinterpret_cast<Counters*>(memory_->base() + kOffset)) {}

  /// The id of the call that has the worker's thread, or 0.
  uint64_t running() const { return read(counters_->running); }
  void set_running(uint64_t call) { write(counters_->running, call); }

  /// How many cancels the host has sent. The worker starts no call until it has read that many.
  uint64_t cancels_sent() const { return read(counters_->cancels_sent); }
  void count_cancel() { counters_->cancels_sent.fetch_add(1, std::memory_order_release); }

  /// The highest id of the calls that the worker has started from its queue.
  uint64_t last_started() const { return read(counters_->last_started); }
  void set_last_started(uint64_t call) { write(counters_->last_started, call); }

  /// When the host last handled the stop signal, or 0: see service_stop.h. A forked child reads this one too.
  uint64_t host_signalled_at() const { return counters_->host_signalled_at.load(std::memory_order_acquire); }
  void set_host_signalled_at(uint64_t milliseconds) { write(counters_->host_signalled_at, milliseconds); }

  bool is_same(const Status& other) const { return counters_ == other.counters_; }

  /// Raises the mark to `call`, and gives what it was. A call that was sent ahead belongs to the side that first raises
  /// the mark to its id or past it: the worker to run it, or the host to recall it.
  uint64_t raise_ahead_mark(uint64_t call) {
    if (fork_detector_.inherited()) return call;
    uint64_t mark = counters_->ahead_mark.load();
    while (mark < call && !counters_->ahead_mark.compare_exchange_weak(mark, call)) continue;
    return mark;
  }
  /// Whether the worker may run a call that was sent ahead. It is true only once for each call.
  bool claim(uint64_t call) { return raise_ahead_mark(call) < call; }

 private:
  static constexpr size_t kOffset = 1024;

  struct Counters {
    std::atomic<uint64_t> running;
    std::atomic<uint64_t> cancels_sent;
    std::atomic<uint64_t> last_started;
    std::atomic<uint64_t> host_signalled_at;
    std::atomic<uint64_t> ahead_mark;
  };

  uint64_t read(const std::atomic<uint64_t>& counter) const {
    return fork_detector_.inherited() ? 0 : counter.load(std::memory_order_acquire);
  }
  void write(std::atomic<uint64_t>& counter, uint64_t value) {
    if (!fork_detector_.inherited()) counter.store(value, std::memory_order_release);
  }

  SegmentPtr memory_;
  Counters* counters_;
  ForkDetector fork_detector_;
};

}  // namespace tensorspan
