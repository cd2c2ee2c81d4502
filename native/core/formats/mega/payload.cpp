#include "core/formats/mega/payload.h"

#include <algorithm>
#include <utility>

#include "core/codec/shuffle.h"
#include "core/codec/zstd.h"
#include "core/cpu/parallel.h"
#include "core/file/unread.h"

namespace tensorspan::mega {
namespace {

/// Small enough to be in cache still when it is written after being hashed.
constexpr size_t kRun = size_t{1} << 20;
/// From here on, hashing on a thread of its own beside the writing pays for the thread.
constexpr size_t kHashedApart = size_t{4} << 20;
/// The input of one batch of chunks. With its two further forms it stays well under 64 MiB.
constexpr uint64_t kBatchSize = uint64_t{12} << 20;
constexpr uint64_t kMostSlots = 256;
constexpr uint64_t kBytesPerThread = uint64_t{256} << 10;

/// Whether its runs are its own memory, and so outlive the next.
bool is_in_place(const Tensor& tensor) {
  return tensor.device() == kHost && tensor.is_contiguous() && !is_unread(tensor);
}

}  // namespace

void PayloadWriter::write(const Tensor& tensor, Record& record, int level, Task& task) {
  if (record.is_chunked()) return write_encoded(tensor, record.chunks, record.shuffle, level, task);
  if (record.range.flags != 0) return write_encoded(tensor, {&record.range, 1}, record.shuffle, level, task);
  write_raw(tensor, record.range, task);
}

void PayloadWriter::write_raw(const Tensor& tensor, Range& range, Task& task) {
  range.offset = output_.size() - start_;
  range.stored_size = range.size;
  const Algorithm algorithm = range.checksum.algorithm;
  const bool is_direct = is_in_place(tensor);
  if (is_direct && range.size <= kRun) {
    const std::span<const std::byte> bytes(tensor.data(), range.size);
    if (range.checksum) range.checksum = checksum_of(algorithm, bytes);
    output_.write(bytes);
    return task.advance(bytes.size());
  }

  Hasher hasher(algorithm);
  const auto pass = [&](bool writes, bool hashes) {
    for_each_run(tensor, kRun, [&](std::span<const std::byte> run) {
      if (hashes) hasher.update(run);
      if (writes) output_.write(run);
      task.advance(writes ? run.size() : 0);
    });
  };
  // A stream may stall for long, and the hash must be of the bytes that it gets.
  if (range.checksum && is_direct && output_.is_file() && range.size >= kHashedApart && os::core_count() > 1) {
    parallel_for(2, [&](size_t job) { pass(job == 0, job == 1); });
  } else {
    pass(true, true);
  }
  if (range.checksum) range.checksum = hasher.finish();
}

void PayloadWriter::Slot::encode(uint32_t shuffle_width, int level) {
  if (range->flags & kShuffled) {
    shuffled.resize(bytes.size());
    shuffle(bytes, shuffled, shuffle_width);
    bytes = shuffled;
  }
  if (range->flags & kCompressed) {
    zstd::compress(bytes, level, false, compressed);
    bytes = compressed;
  }
  if (range->checksum) range->checksum = checksum_of(range->checksum.algorithm, bytes);
}

void PayloadWriter::write_encoded(const Tensor& tensor, std::span<Range> ranges, uint32_t shuffle_width, int level,
                                  Task& task) {
  const uint64_t size = ranges[0].size;
  const size_t batch = std::clamp<uint64_t>(kBatchSize / size, 1, std::min<uint64_t>(kMostSlots, ranges.size()));
  // Chunk sizes may differ by tensor, and many slots that each kept their largest buffers would pass the bound.
  if (std::max(batch, slots_.size()) * std::max(size, slot_size_) > kMaxChunkSize) {
    slots_.clear();
    slot_size_ = 0;
  }
  slots_.resize(std::max(batch, slots_.size()));
  slot_size_ = std::max(size, slot_size_);

  size_t filled = 0;
  const auto flush = [&] {
    const auto encode = [&](size_t at) {
      task.advance();
      slots_[at].encode(shuffle_width, level);
    };
    if (filled == 1) {
      encode(0);
    } else {
      parallel_for(filled, encode, std::clamp<uint64_t>(filled * size / kBytesPerThread, 1, os::core_count()));
    }
    for (const Slot& slot : std::span(slots_).first(std::exchange(filled, 0))) {
      slot.range->offset = output_.size() - start_;
      slot.range->stored_size = slot.bytes.size();
      output_.write(slot.bytes);
      task.advance(slot.range->size);
    }
  };

  const bool is_direct = is_in_place(tensor);
  size_t next = 0;
  for_each_run(tensor, size, [&](std::span<const std::byte> run) {
    Slot& slot = slots_[filled++];
    slot.range = &ranges[next++];
    slot.bytes = run;
    if (filled == batch || next == ranges.size()) return flush();
    if (is_direct) return;
    // The next run overwrites this one.
    slot.gathered.assign(run.begin(), run.end());
    slot.bytes = slot.gathered;
  });
}

}  // namespace tensorspan::mega
