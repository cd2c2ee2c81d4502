#include "core/checkpoint/read/part_reader.h"

#include <algorithm>

#include "core/codec/deflate.h"
#include "core/codec/shuffle.h"
#include "core/codec/zstd.h"
#include "core/cuda/memory.h"
#include "core/cuda/staging.h"
#include "core/file/fresh_pages.h"
#include "core/file/unread.h"
#include "core/memory/private.h"
#include "core/memory/segment.h"
#include "core/memory/stats.h"
#include "core/os/memory_use.h"

namespace tensorspan {
namespace {

/// A plain read takes this many bytes at a time. Between two such reads it reports progress and looks for a cancel.
constexpr uint64_t kStep = uint64_t{8} << 20;
/// Up to this size, copying from a window is cheaper than a system call.
constexpr size_t kLargestBuffered = size_t{8} << 10;
/// Up to this size, stored bytes are viewed all at once, since they stay in the processor's cache.
constexpr uint64_t kLargestViewed = uint64_t{256} << 10;
constexpr uint64_t kSmallestDeferred = uint64_t{1} << 20;

void verify_bytes(const Checksum& stored, std::span<const std::byte> bytes, Task& task) {
  if (bytes.size() <= kStep) {
    task.advance();
    return compare_checksums(stored, checksum_of(stored.algorithm, bytes));
  }
  Hasher hasher(stored.algorithm);
  for (uint64_t at = 0; at < bytes.size(); at += kStep) {
    const auto run = bytes.subspan(at, std::min(kStep, bytes.size() - at));
    hasher.update(run);
    task.advance();
  }
  compare_checksums(stored, hasher.finish());
}

void check_in_file(const File& file, uint64_t offset, uint64_t size) {
  if (offset <= file.size() && size <= file.size() - offset) return;
  fail(Code::Format, "its data takes ", size, " bytes from byte ", offset, ", but the file has ", file.size(),
       ". It may be cut off; try downloading it again.");
}

bool can_decode(const Piece& piece) {
  if (piece.deflated) return piece.size <= flate::decoded_bound(piece.stored_size);
  return piece.is_zstd ? piece.size <= zstd::decoded_bound(piece.stored_size) : piece.size == piece.stored_size;
}

void check_raw_size(const StoredPart& part, uint64_t size) {
  if (part.stored_size != size) fail(Code::Format, "it needs ", size, " bytes, but has ", part.stored_size, ".");
}

}  // namespace

void compare_checksums(const Checksum& stored, const Checksum& found) {
  if (stored == found) return;
  fail(Code::Checksum, "its ", name_of(stored.algorithm), " is ", found.hex(), ", but the file says ", stored.hex(),
       ". The file is damaged.");
}

void verify_stored(const Checksum& stored, const File& file, uint64_t offset, uint64_t size, Window& window, Task& task,
                   bool counts) {
  if (size <= kLargestViewed) {
    task.advance(counts ? size : 0);
    return verify_bytes(stored, window.view(file, offset, size), task);
  }
  Hasher hasher(stored.algorithm);
  const stream::Source next = window.source(file, offset, size, task);
  for (auto run = next(); !run.empty(); run = next()) {
    hasher.update(run);
    task.advance(counts ? run.size() : 0);
  }
  compare_checksums(stored, hasher.finish());
}

void verify_raw(const StoredPart& part, Window& window, Task& task) {
  check_in_file(*part.file, part.offset, part.stored_size);
  check_raw_size(part, static_cast<uint64_t>(element_count(part.shape, part.dtype)) * info(part.dtype).item_size);
  if (!part.checksum) return task.advance(part.stored_size);
  verify_stored(part.checksum, *part.file, part.offset, part.stored_size, window, task, true);
}

PartReader::PartReader(const StoredPart& part, const ReadOptions& options, Task& task)
    : part_(part), options_(options), task_(task), shape_(part.shape) {
  check_in_file(*part.file, part.offset, part.stored_size);
  const size_t item_size = info(part.dtype).item_size;
  if (part.has_unknown_length) shape_ = {1};
  size_ = static_cast<uint64_t>(element_count(shape_, part.dtype)) * item_size;
  find_pieces();
  task.total_bytes += size_;

  const bool is_plain = !part.pieces && !needs_swap();
  const bool is_aligned = part.offset % item_size == 0;
  const bool is_host = options.device == kHost;
  // Bytes that are checked where they lie are read twice.
  const bool may_defer = part.file->is_local() || !options.verify || !part.checksum;
  if (!is_host) {
    storage_ = cuda::allocate_on(options.device, size_);
  } else if (is_plain && options.raw == RawAccess::Map && part.file->is_local()) {
    if (is_aligned) storage_ = part.file->map(part.offset, size_, options.memory != ReadMemory::Private);
    if (!is_aligned) count_copy(size_);
  } else if (is_plain && options.raw == RawAccess::Defer && may_defer && size_ >= kSmallestDeferred) {
    storage_ = std::make_shared<UnreadRange>(part.file, part.offset, size_);
  }
  stays_in_file_ = is_host && storage_;
  if (!part.pieces && !stays_in_file_) {
    const uint64_t step = is_host ? kStep : cuda::kStagingBytes;
    for (uint64_t at = 0; at < size_; at += step) {
      const uint64_t size = std::min(step, size_ - at);
      pieces_.push_back({part.offset + at, size, size, false, 0, {}});
      starts_.push_back(at);
    }
  }

  if (options.verify && part.checksum) {
    if (!stays_in_file_ && (part.checksum_is_of_decoded || !part.pieces)) {
      checks_decoded_ = true;
    } else if (pieces_.size() == 1 && !pieces_[0].checksum && pieces_[0].offset == part.offset &&
               pieces_[0].stored_size == part.stored_size) {
      pieces_[0].checksum = part.checksum;
    } else {
      has_checksum_step_ = true;
    }
  }
  if (stays_in_file_ && !has_checksum_step_) task.advance(size_);
}

void PartReader::find_pieces() {
  if (!part_.pieces) return check_raw_size(part_, size_);
  pieces_ = part_.pieces(part_);
  for (const Piece& piece : pieces_) check_in_file(*part_.file, piece.offset, piece.stored_size);
  if (part_.has_unknown_length) {
    Piece& only = pieces_.at(0);
    Window window;
    only.size =
        zstd::decoded_size(window.source(*part_.file, only.offset, only.stored_size, task_), os::machine_memory());
    shape_[0] = size_ == 0 ? 0 : static_cast<int64_t>(only.size / size_);
    size_ *= static_cast<uint64_t>(shape_[0]);
  }
  uint64_t total = 0;
  for (const Piece& piece : pieces_) {
    if (!can_decode(piece)) {
      fail(Code::Format, "its ", piece.stored_size, " stored bytes cannot decode to ", piece.size, ".");
    }
    if (piece.shuffle != 0 && piece.size % piece.shuffle != 0) {
      fail(Code::Format, "its ", piece.size, " bytes cannot be shuffled by ", piece.shuffle, ".");
    }
    starts_.push_back(total);
    if (piece.size > size_ - total) fail(Code::Format, "it decodes to more than the ", size_, " bytes that it needs.");
    total += piece.size;
  }
  if (total != size_) fail(Code::Format, "it needs ", size_, " bytes, but decodes to ", total, ".");
}

void PartReader::list_ranges(std::vector<FileRange>& ranges) const {
  if (has_checksum_step_) ranges.push_back(stored_range());
  for (const Piece& piece : pieces_) ranges.push_back({part_.file.get(), piece.offset, piece.stored_size});
}

bool PartReader::is_one_step() const { return has_checksum_step_ && !part_.file->is_local(); }

size_t PartReader::step_count() const { return is_one_step() ? 1 : pieces_.size() + (has_checksum_step_ ? 1 : 0); }

void PartReader::run_step(size_t step, Window& window) {
  task_.advance();
  const auto decode_piece = [&](size_t at) {
    decode(pieces_[at], {storage_->data() + starts_[at], pieces_[at].size}, window);
  };
  if (!has_checksum_step_ || step > 0) return decode_piece(step - (has_checksum_step_ ? 1 : 0));
  verify_before_decoding(part_.checksum, part_.offset, part_.stored_size, window);
  for (size_t at = 0; is_one_step() && at < pieces_.size(); ++at) decode_piece(at);
}

void PartReader::verify_before_decoding(const Checksum& stored, uint64_t offset, uint64_t size, Window& window) {
  // Only a local file is cheap to read twice, so the window keeps any other's bytes.
  if (!part_.file->is_local()) window.view(*part_.file, offset, size);
  verify_stored(stored, *part_.file, offset, size, window, task_, stays_in_file_);
}

void PartReader::decode(const Piece& piece, std::span<std::byte> out, Window& window) {
  const bool checks = options_.verify && piece.checksum;
  const bool is_raw = !piece.is_zstd && !piece.deflated && piece.shuffle == 0;
  const bool is_in_segment = options_.memory != ReadMemory::Private && options_.device == kHost;
  if (is_raw && out.size() > kLargestBuffered) {
    for (uint64_t at = 0; at < out.size(); at += kStep) {
      const auto run = out.subspan(at, std::min(kStep, out.size() - at));
      if (is_in_segment) {
        read_into_segment(*part_.file, piece.offset + at, run, *storage_);
      } else {
        part_.file->read(piece.offset + at, run, "its data");
      }
      task_.advance(run.size());
    }
    if (checks) verify_bytes(piece.checksum, out, task_);
    return;
  }
  // Only the start of a large piece is populated. The rest is left to page faults, between which a cancel is seen.
  if (is_in_segment) populate_for_writing(out.first(std::min<size_t>(out.size(), 8 * kStep)));
  if (checks) verify_before_decoding(piece.checksum, piece.offset, piece.stored_size, window);
  if (is_raw) {
    std::ranges::copy(window.view(*part_.file, piece.offset, piece.stored_size), out.begin());
    return task_.advance(out.size());
  }
  if (piece.shuffle == 0) return decompress(piece, out, window);
  if (!piece.is_zstd) {
    unshuffle(window.view(*part_.file, piece.offset, piece.stored_size), out, piece.shuffle);
    return task_.advance(out.size());
  }
  const StoragePtr shuffled = allocate_private(out.size());
  decompress(piece, {shuffled->data(), out.size()}, window);
  unshuffle({shuffled->data(), out.size()}, out, piece.shuffle);
}

/// A long stream is read in runs, or a tensor that is one stream would be in memory twice.
void PartReader::decompress(const Piece& piece, std::span<std::byte> out, Window& window) {
  const auto whole = [&] { return window.view(*part_.file, piece.offset, piece.stored_size); };
  const auto runs = [&] { return window.source(*part_.file, piece.offset, piece.stored_size, task_); };
  if (const auto& range = piece.deflated) {
    if (range->is_last && std::max(range->skipped + out.size(), piece.stored_size) <= flate::kLargestAtOnce) {
      return flate::decompress_whole(whole(), range->skipped, out, task_);
    }
    return flate::decompress(runs(), range->skipped, out, range->is_last, task_);
  }
  if (piece.stored_size <= kLargestViewed) return zstd::decompress(whole(), out, task_);
  zstd::decompress(runs(), piece.stored_size, out, task_);
}

Tensor PartReader::finish() {
  if (has_work_left()) {
    const std::span<std::byte> bytes(storage_->data(), size_);
    if (checks_decoded_) verify_bytes(part_.checksum, bytes, task_);
    if (needs_swap()) swap_bytes(bytes, alignment_of(part_.dtype));
  }
  if (options_.device != kHost) count_copy(size_);
  Dims strides = contiguous_strides(shape_);
  return {std::move(storage_), part_.dtype, std::move(shape_), std::move(strides), 0};
}

}  // namespace tensorspan
