#include "core/checkpoint/read/upload.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "core/base/round.h"
#include "core/codec/deflate.h"
#include "core/codec/shuffle.h"
#include "core/codec/zstd.h"
#include "core/cpu/parallel.h"
#include "core/cuda/staging.h"
#include "core/memory/private.h"

namespace tensorspan {
namespace {

constexpr uint64_t kBuffer = cuda::kStagingBytes;
/// One thread reads cached pages at a fraction of the bus's rate. Each thread has a ring of buffers, so this limit also
/// bounds the memory.
constexpr size_t kMostThreads = 8;
constexpr size_t kAlignment = 64;

/// A thread that waited for a failed thread throws this, and leaves the error to the failed one.
struct Abandoned {};

/// A checksum takes a part's bytes in order, so the threads that decode them take turns at it.
class Turns {
 public:
  void wait(const uint64_t& hashed, uint64_t start) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return hashed == start || is_abandoned_; });
    if (is_abandoned_) throw Abandoned{};
  }

  void pass(uint64_t& hashed, uint64_t end) {
    const std::lock_guard lock(mutex_);
    hashed = end;
    changed_.notify_all();
  }

  void abandon() {
    const std::lock_guard lock(mutex_);
    is_abandoned_ = true;
    changed_.notify_all();
  }

  bool is_abandoned() const { return is_abandoned_; }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<bool> is_abandoned_{false};
};

/// The buffers and the uploader of one thread.
struct ThreadBuffers {
  ThreadBuffers(const ReadOptions& options, Turns& shared) : uploader(options.device), turns(shared) {}

  /// Small parts share a buffer, and so one wait.
  std::span<std::byte> take(size_t size) {
    if (turns.is_abandoned()) throw Abandoned{};
    if (room.size() < size) room = uploader.next();
    const std::span<std::byte> taken = room.first(size);
    room = room.subspan(std::min<size_t>(round_up(size, kAlignment), room.size()));
    return taken;
  }

  Window window;
  cuda::Uploader uploader;
  Turns& turns;
  std::span<std::byte> room;
};

/// A step is neighbouring pieces that fit a buffer together, or one piece that does not fit. A step with no size checks
/// the part's stored bytes.
struct UploadStep {
  size_t reader = 0;
  size_t first = 0;
  size_t end = 0;
  std::optional<uint64_t> size;
};

}  // namespace

class PartUploader {
 public:
  explicit PartUploader(PartReader& reader) : reader_(reader), part_(reader.part_) {}

  uint64_t size() const { return reader_.size_; }
  bool has_turns() const { return reader_.checks_decoded_; }

  void plan(size_t position, std::vector<UploadStep>& steps) const {
    if (reader_.has_checksum_step_) steps.push_back({position, 0, 0, std::nullopt});
    steps.push_back({position, 0, 0, 0});
    for (size_t at = 0; at < reader_.pieces_.size(); ++at) {
      const uint64_t size = reader_.pieces_[at].size;
      if (at > 0 && *steps.back().size + size > kBuffer) steps.push_back({position, at, at, 0});
      ++steps.back().end;
      *steps.back().size += size;
    }
  }

  void run(const UploadStep& step, ThreadBuffers& buffers) {
    reader_.task_.advance();
    if (!step.size) return verify(part_.checksum, part_.offset, part_.stored_size, buffers);
    const uint64_t start = step.first < step.end ? reader_.starts_[step.first] : 0;
    if (*step.size > kBuffer) return send_in_runs(reader_.pieces_[step.first], start, buffers);
    const std::span<std::byte> out = buffers.take(*step.size);
    for (size_t at = step.first; at < step.end; ++at) {
      const Piece& piece = reader_.pieces_[at];
      reader_.decode(piece, out.subspan(reader_.starts_[at] - start, piece.size), buffers.window);
    }
    send(out, start, buffers);
  }

 private:
  void verify(const Checksum& checksum, uint64_t offset, uint64_t size, ThreadBuffers& buffers) const {
    verify_stored(checksum, *part_.file, offset, size, buffers.window, reader_.task_);
  }

  void send_in_runs(const Piece& piece, uint64_t start, ThreadBuffers& buffers) {
    const auto consume = [&](const stream::Fill& fill) {
      for (uint64_t at = 0; at < piece.size; at += kBuffer) {
        const std::span<std::byte> out = buffers.take(std::min(kBuffer, piece.size - at));
        fill(out);
        send(out, start + at, buffers);
        reader_.task_.advance(piece.shuffle == 0 ? out.size() : 0);
      }
    };
    if (piece.shuffle != 0) {
      // The bytes of one element lie all over the piece.
      const StoragePtr whole = allocate_private(piece.size);
      reader_.decode(piece, {whole->data(), piece.size}, buffers.window);
      return consume([next = whole->data()](std::span<std::byte> out) mutable {
        std::copy_n(std::exchange(next, next + out.size()), out.size(), out.data());
      });
    }
    if (reader_.options_.verify && piece.checksum) verify(piece.checksum, piece.offset, piece.stored_size, buffers);
    const stream::Source in = buffers.window.source(*part_.file, piece.offset, piece.stored_size, reader_.task_);
    if (piece.is_zstd) return zstd::decompress_stream(in, piece.size, consume);
    if (const auto& range = piece.deflated) {
      return flate::decompress_stream(in, range->skipped, piece.size, range->is_last, reader_.task_, consume);
    }
    consume([&, offset = piece.offset](std::span<std::byte> out) mutable {
      part_.file->read(std::exchange(offset, offset + out.size()), out, "its data");
    });
  }

  void send(std::span<std::byte> bytes, uint64_t start, ThreadBuffers& buffers) {
    if (reader_.checks_decoded_) hash(bytes, start, buffers.turns);
    if (bytes.empty()) return;
    if (reader_.needs_swap()) {
      const size_t width = alignment_of(part_.dtype);
      if (bytes.size() % width != 0) {
        fail(Code::Unsupported, "its big-endian pieces end inside an element. Load it to the CPU, and then move it.");
      }
      swap_bytes(bytes, width);
    }
    buffers.uploader.send(reader_.storage_->address() + start, bytes);
  }

  void hash(std::span<const std::byte> bytes, uint64_t start, Turns& turns) {
    const Checksum& stored = part_.checksum;
    if (bytes.size() == size()) return compare_checksums(stored, checksum_of(stored.algorithm, bytes));
    if (bytes.empty()) return;
    turns.wait(hashed_, start);
    if (!hasher_) hasher_.emplace(stored.algorithm);
    hasher_->update(bytes);
    if (start + bytes.size() == size()) compare_checksums(stored, hasher_->finish());
    turns.pass(hashed_, start + bytes.size());
  }

  PartReader& reader_;
  const StoredPart& part_;
  std::optional<Hasher> hasher_;
  uint64_t hashed_ = 0;
};

void upload_parts(std::deque<PartReader>& readers, const ReadOptions& options, size_t most_threads,
                  const Explain& explain) {
  std::deque<PartUploader> parts;
  std::vector<UploadStep> steps;
  uint64_t total = 0;
  for (PartReader& reader : readers) {
    parts.emplace_back(reader).plan(parts.size() - 1, steps);
    total += parts.back().size();
  }
  if (steps.empty()) return;
  const size_t threads = std::clamp<size_t>(total / kBuffer, 1, std::min(most_threads, kMostThreads));

  // A batch is about a buffer's worth. Threads start batches in order, so the thread whose turn it is to hash never
  // waits.
  std::vector<size_t> starts;
  uint64_t filled = 0;
  for (size_t at = 0; at < steps.size(); ++at) {
    const PartUploader& part = parts[steps[at].reader];
    // Where there are parts enough to go round, one thread takes the whole of a part, and hashes it with no waiting.
    const bool stays =
        at > 0 && steps[at - 1].reader == steps[at].reader && part.has_turns() && part.size() <= total / threads;
    const uint64_t size = round_up(steps[at].size.value_or(part.size()), kAlignment);
    if (at == 0 || (filled + size > kBuffer && !stays)) {
      starts.push_back(at);
      filled = 0;
    }
    filled += size;
  }
  starts.push_back(steps.size());

  Turns turns;
  std::atomic<size_t> next{0};
  const auto drain = [&](size_t) {
    try {
      ThreadBuffers buffers(options, turns);
      for (size_t batch = 0; (batch = next++) + 1 < starts.size();) {
        for (const UploadStep& step : std::span(steps).subspan(starts[batch], starts[batch + 1] - starts[batch])) {
          explain(step.reader, [&] { parts[step.reader].run(step, buffers); });
        }
      }
      buffers.uploader.finish();
    } catch (const Abandoned&) {
      return;
    } catch (const std::exception&) {
      turns.abandon();
      throw;
    }
  };
  parallel_for(threads, drain, threads);
}

}  // namespace tensorspan
