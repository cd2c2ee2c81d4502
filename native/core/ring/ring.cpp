#include "core/ring/ring.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/base/error.h"
#include "core/link/wire.h"

namespace tensorspan {
namespace {

using Length = uint32_t;

constexpr size_t kHeaderSize = 4096;
/// The buffer of a larger frame is not kept for the next one.
constexpr size_t kKeptBuffer = size_t{1} << 20;

}  // namespace

SegmentPtr Ring::create_memory(size_t capacity) { return Segment::create_reserved(kHeaderSize + 2 * capacity); }

Ring::Ring(SegmentPtr memory, Side side, os::WakeSignal peer_wake_signal)
    : memory_(std::move(memory)),
      peer_wake_signal_(std::move(peer_wake_signal)),
      capacity_((memory_->size() - kHeaderSize) / 2) {
  static_assert(sizeof(Control) == 512 && std::atomic<uint64_t>::is_always_lock_free);
  if (memory_->size() <= kHeaderSize || !std::has_single_bit(capacity_)) {
    fail(Code::Protocol, "A ring cannot have ", memory_->size(), " bytes.");
  }
  const auto stream = [&](size_t index) {
    return Stream{reinterpret_cast<Control*>(memory_->base()) + index,
                  memory_->base() + kHeaderSize + index * capacity_};
  };
  out_ = stream(side == Side::Host ? 0 : 1);
  in_ = stream(side == Side::Host ? 1 : 0);
}

size_t Ring::distance(uint64_t written, uint64_t consumed) const {
  if (written - consumed > capacity_) fail(Code::Protocol, "The counters of the ring have been overwritten.");
  return written - consumed;
}

/// The waiting side sets its request and then reads the counter, and this side moves the counter and then reads the
/// request, all in one total order. So either the waiting side sees the counter move, or this side sees the request.
void Ring::wake_peer(std::atomic<uint32_t>& request) {
  if (request.load() != 0 && request.exchange(0) != 0) peer_wake_signal_.send();
}

size_t Ring::put(std::span<const std::byte> bytes) {
  if (capacity_ - (out_.position - known_consumed_) < bytes.size()) {
    known_consumed_ = out_.position - distance(out_.position, out_.control->consumed.load(std::memory_order_acquire));
  }
  const size_t size = std::min<size_t>(bytes.size(), capacity_ - (out_.position - known_consumed_));
  const size_t at = out_.position & (capacity_ - 1);
  const size_t before_wrap = std::min(size, capacity_ - at);
  std::copy_n(bytes.data(), before_wrap, out_.bytes + at);
  std::copy_n(bytes.data() + before_wrap, size - before_wrap, out_.bytes);
  out_.position += size;
  return size;
}

void Ring::publish() {
  out_.control->written.store(out_.position);
  wake_reader();
}

void Ring::send(std::span<const std::byte> head, std::span<const std::byte> body) {
  const auto length = static_cast<Length>(head.size() + body.size());
  bool is_full = !flush();
  std::vector<std::byte> rest;
  for (const std::span<const std::byte> part :
       {std::span<const std::byte>(std::as_bytes(std::span(&length, 1))), head, body}) {
    const size_t sent = is_full ? 0 : put(part);
    if (sent == part.size()) continue;
    is_full = true;
    rest.insert(rest.end(), part.begin() + static_cast<ptrdiff_t>(sent), part.end());
  }
  if (!rest.empty()) backlog_.push_back(std::move(rest));
  publish();
}

bool Ring::flush() {
  if (backlog_.empty()) return true;
  const uint64_t before = out_.position;
  while (!backlog_.empty()) {
    backlog_sent_ += put(std::span(backlog_.front()).subspan(backlog_sent_));
    if (backlog_sent_ < backlog_.front().size()) break;
    backlog_.pop_front();
    backlog_sent_ = 0;
  }
  if (out_.position != before) publish();
  return backlog_.empty();
}

bool Ring::request_room() {
  out_.control->writer_wants_room.store(1);
  return distance(out_.position, out_.control->consumed.load()) > capacity_ / 2;
}

/// Moves bytes to `frame_` until it has `size` of them or `available` runs out.
void Ring::take(size_t size, size_t& available) {
  const size_t count = std::min(available, size - std::min(size, frame_.size()));
  const size_t at = in_.position & (capacity_ - 1);
  const size_t before_wrap = std::min(count, capacity_ - at);
  frame_.insert(frame_.end(), in_.bytes + at, in_.bytes + at + before_wrap);
  frame_.insert(frame_.end(), in_.bytes, in_.bytes + (count - before_wrap));
  in_.position += count;
  available -= count;
}

std::optional<std::span<const std::byte>> Ring::receive() {
  if (std::exchange(is_frame_whole_, false)) {
    frame_.clear();
    if (frame_.capacity() > kKeptBuffer) frame_.shrink_to_fit();
  }
  size_t available = distance(in_.control->written.load(std::memory_order_acquire), in_.position);
  if (available == 0) return std::nullopt;

  Length length = 0;
  take(sizeof length, available);
  if (frame_.size() >= sizeof length) {
    std::memcpy(&length, frame_.data(), sizeof length);
    if (length > wire::kMaxFrame) fail(Code::Protocol, "Received a frame of ", length, " bytes, over the limit.");
    // Reserving touches no page, so a false length costs nothing.
    frame_.reserve(sizeof length + length);
    take(sizeof length + length, available);
    is_frame_whole_ = frame_.size() == sizeof length + length;
  }
  in_.control->consumed.store(in_.position);
  // Waiting for half the ring saves the writer a wake-up for each frame.
  if (available <= capacity_ / 2) wake_peer(in_.control->writer_wants_room);
  if (!is_frame_whole_) return std::nullopt;
  return std::span<const std::byte>(frame_).subspan(sizeof length);
}

bool Ring::request_wake() {
  has_requested_wake_ = true;
  in_.control->reader_wants_wake.store(1);
  if (in_.control->written.load() == in_.position) return true;
  cancel_wake();
  return false;
}

void Ring::cancel_wake() {
  if (std::exchange(has_requested_wake_, false)) in_.control->reader_wants_wake.store(0, std::memory_order_relaxed);
}

}  // namespace tensorspan
