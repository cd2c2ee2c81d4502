#include "core/file/read_ahead.h"

#include <algorithm>

#include "core/base/round.h"
#include "core/memory/recycled.h"

namespace tensorspan {
namespace {

constexpr uint64_t kRequestsWanted = 16;
constexpr uint64_t kSmallestRequest = uint64_t{256} << 10;
constexpr uint64_t kLargestRequest = uint64_t{4} << 20;
/// Fetching a small gap costs less than another request. A range's own size bounds what it may add beyond that, as for
/// the padding between tensors.
constexpr uint64_t largest_gap_before(uint64_t size) { return std::clamp(size, uint64_t{4} << 10, uint64_t{64} << 10); }

/// A read of this size that lies ahead, as of a table at a tensor's end, does not mean that the reader has moved on.
constexpr uint64_t kLargestGlance = 1024;

/// How far ahead of a read chunks are requested.
constexpr uint64_t kBytesAhead = uint64_t{80} << 20;
constexpr size_t kChunksAhead = 128;
/// A reader that goes back, as after a checksum, finds both what it has just read and what lay ahead.
constexpr uint64_t kMostKeptRead = uint64_t{24} << 20;
constexpr uint64_t kMostKeptUnread = uint64_t{128} << 20;
/// Ranges that are read at about one time are fetched in their files' order, so that neighbours meet. All of them are
/// kept until the last has been read.
constexpr uint64_t kMostReordered = kMostKeptRead - 2 * kLargestRequest;

}  // namespace

uint64_t ReadAhead::request_size(uint64_t total) {
  return std::min(round_up(total / kRequestsWanted + 1, kSmallestRequest), kLargestRequest);
}

ReadAhead::ReadAhead(std::shared_ptr<Supplier> supplier, std::span<const Range> ranges)
    : supplier_(std::move(supplier)) {
  uint64_t total = 0;
  for (const Range& range : ranges) total += range.size;
  std::vector<Range> group;
  for (size_t at = 0; at < ranges.size(); group.clear()) {
    for (uint64_t size = 0; at < ranges.size(); ++at) {
      size += ranges[at].size + largest_gap_before(ranges[at].size);
      if (size > kMostReordered && !group.empty()) break;
      group.push_back(ranges[at]);
    }
    std::ranges::sort(group, {}, [](const Range& range) { return std::pair(range.file, range.offset); });
    for (const Range& range : group) add(range, request_size(total));
  }
}

void ReadAhead::add(Range range, uint64_t most) {
  for (uint64_t at = range.offset, end = range.offset + range.size; at < end;) {
    const auto next = by_end_.upper_bound({range.file, at});
    const Chunk* following =
        next != by_end_.end() && next->first.first == range.file ? &chunks_[next->second] : nullptr;
    if (following != nullptr && following->offset <= at) {
      at = following->offset + following->size;
      continue;
    }
    const auto before = next == by_end_.begin() ? by_end_.end() : std::prev(next);
    const bool extends_last =
        before != by_end_.end() && before->second + 1 == chunks_.size() && before->first.first == range.file &&
        at - before->first.second <= largest_gap_before(range.size) && at - chunks_.back().offset < most;
    if (extends_last) {
      by_end_.erase(before);
    } else {
      chunks_.push_back({{range.file, at, 0}});
    }
    Chunk& chunk = chunks_.back();
    at = std::min({end, chunk.offset + most, following != nullptr ? chunks_[next->second].offset : end});
    chunk.size = at - chunk.offset;
    by_end_.emplace(std::pair(range.file, at), chunks_.size() - 1);
  }
}

void ReadAhead::push(Queue& queue, size_t position, uint64_t most) {
  queue.positions.push_back(position);
  for (queue.size += chunks_[position].size; queue.size > most; queue.positions.pop_front()) {
    Chunk& oldest = chunks_[queue.positions.front()];
    queue.size -= oldest.size;
    oldest.bytes.reset();
    oldest.has_been_read = false;
  }
}

void ReadAhead::request(size_t position) {
  Chunk& chunk = chunks_[position];
  if (chunk.bytes) return;
  auto bytes = std::make_shared<Bytes>();
  bytes->memory = allocate_recycled(chunk.size);
  bytes->transfer = supplier_->request(chunk.file, chunk.offset, {bytes->memory->data(), chunk.size});
  chunk.bytes = std::move(bytes);
  push(unread_, position, kMostKeptUnread);
}

void ReadAhead::request_after(size_t position) {
  const size_t end = std::min(chunks_.size(), position + kChunksAhead);
  for (uint64_t ahead = 0; ++position < end && ahead < kBytesAhead; ahead += chunks_[position].size) request(position);
}

void ReadAhead::mark_read(size_t position) {
  Chunk& chunk = chunks_[position];
  unread_.positions.erase(std::ranges::find(unread_.positions, position));
  unread_.size -= chunk.size;
  chunk.has_been_read = true;
  next_ = position + 1;
  push(read_, position, kMostKeptRead);
}

size_t ReadAhead::read_some(uint64_t file, uint64_t offset, std::span<std::byte> out) {
  const auto found = by_end_.upper_bound({file, offset});
  if (found == by_end_.end() || found->first.first != file) return 0;
  const Chunk& chunk = chunks_[found->second];
  if (chunk.offset > offset) return 0;
  std::unique_lock lock(mutex_);
  const bool is_glance = out.size() <= kLargestGlance && chunk.size > kSmallestRequest && found->second > next_;
  if (is_glance && !chunk.bytes) return 0;
  if (!is_glance && !chunk.has_been_read) {
    request(found->second);
    mark_read(found->second);
    request_after(found->second);
  }
  const std::shared_ptr<Bytes> bytes = chunk.bytes;
  lock.unlock();
  bytes->transfer->wait();
  const size_t count = std::min<uint64_t>(out.size(), chunk.offset + chunk.size - offset);
  std::copy_n(bytes->memory->data() + (offset - chunk.offset), count, out.data());
  return count;
}

}  // namespace tensorspan
