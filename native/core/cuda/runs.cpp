#include "core/cuda/runs.h"

#include <algorithm>
#include <cstring>

#include "core/cpu/parallel.h"
#include "core/cuda/pins.h"
#include "core/cuda/staging.h"
#include "core/tensor/loops.h"

namespace tensorspan::cuda {
namespace {

constexpr size_t kStepBytes = size_t{64} << 20;
/// One thread's `memcpy` is slower than the bus.
constexpr size_t kMostStagingThreads = 4;
constexpr size_t kLeastThreadBytes = 4 * kStagingBytes;

/// Queues copies at most two steps ahead of the device, which keeps it busy and yet lets a cancel take effect.
class PacedStream {
 public:
  PacedStream(int device, Task& task) : task_(task), events_{Event(device), Event(device)}, stream_(device) {}

  /// Calls `queue(offset, size, stream)` for each part of `size` bytes, with the context current.
  template <typename Queue>
  void copy(size_t size, const char* action, Queue queue) {
    const ContextGuard guard(stream_.device());
    for (size_t offset = 0; offset < size; offset += kStepBytes) {
      if (unmarked_bytes_ >= kStepBytes) end_step();
      const size_t length = std::min(kStepBytes, size - offset);
      task_.advance(length);
      check(queue(offset, length, stream_.handle()), action);
      unmarked_bytes_ += length;
    }
  }

  void finish() { stream_.wait(); }

 private:
  void end_step() {
    events_[steps_ % 2].record(stream_.handle());
    events_[++steps_ % 2].wait();
    unmarked_bytes_ = 0;
  }

  Task& task_;
  std::array<Event, 2> events_;
  size_t steps_ = 0;
  size_t unmarked_bytes_ = 0;
  Stream stream_;
};

/// Gives each of a few threads a `Stager`, and calls `copy(stager, offset, size)` for each buffer's worth.
template <typename Stager, typename Copy>
void stage(int device, size_t size, Task& task, Copy copy) {
  const size_t threads =
      std::clamp<size_t>(size / kLeastThreadBytes, 1, std::min(kMostStagingThreads, os::core_count()));
  std::atomic<size_t> next{0};
  parallel_for(threads, [&](size_t) {
    Stager stager(device);
    for (size_t offset = 0; (offset = next.fetch_add(kStagingBytes)) < size;) {
      const size_t length = std::min(kStagingBytes, size - offset);
      task.advance(length);
      copy(stager, offset, length);
    }
    stager.finish();
  });
}

}  // namespace

void upload_run(const Tensor& source, int device, Pointer target, Task& task) {
  const std::span bytes(source.data(), source.byte_length());
  const std::vector<PinnedPiece> pieces = pin(device, *source.storage(), bytes);
  if (pieces.empty()) {
    return stage<Uploader>(device, bytes.size(), task, [&](Uploader& uploader, size_t offset, size_t size) {
      uploader.write(target + offset, bytes.subspan(offset, size));
    });
  }
  PacedStream stream(device, task);
  for (const PinnedPiece& piece : pieces) {
    stream.copy(piece.bytes.size(), "copy to memory", [&](size_t offset, size_t size, StreamHandle handle) {
      return driver().cuMemcpyHtoDAsync_v2(target + offset, piece.bytes.data() + offset, size, handle);
    });
    target += piece.bytes.size();
  }
  stream.finish();
}

void download_run(int device, Pointer source, const Tensor& target, Task& task) {
  const std::span bytes(target.data(), target.byte_length());
  const std::vector<PinnedPiece> pieces = pin(device, *target.storage(), bytes);
  if (pieces.empty()) {
    return stage<Downloader>(device, bytes.size(), task, [&](Downloader& downloader, size_t offset, size_t size) {
      downloader.read(source + offset, size, [out = bytes.data() + offset](std::span<std::byte> piece) {
        std::memcpy(out, piece.data(), piece.size());
      });
    });
  }
  PacedStream stream(device, task);
  for (const PinnedPiece& piece : pieces) {
    stream.copy(piece.bytes.size(), "copy from memory", [&](size_t offset, size_t size, StreamHandle handle) {
      return driver().cuMemcpyDtoHAsync_v2(piece.bytes.data() + offset, source + offset, size, handle);
    });
    source += piece.bytes.size();
  }
  stream.finish();
}

void copy_runs_between(const Tensor& source, const Tensor& target, Task& task) {
  check_not_poisoned(source.device());
  const ContextHandle from_context = context_of(source.device());
  const ContextHandle to_context = context_of(target.device());
  const auto item = static_cast<int64_t>(info(source.dtype()).item_size);
  std::vector<Loop> loops = plan_loops(source.shape(), source.strides());
  const auto run_bytes = static_cast<size_t>(take_last(loops).count * item);

  PacedStream stream(target.device(), task);
  run_loops(loops, [&](int64_t in, int64_t out) {
    stream.copy(run_bytes, "copy memory", [&](size_t offset, size_t size, StreamHandle handle) {
      const Pointer from = source.address() + static_cast<Pointer>(in * item) + offset;
      const Pointer to = target.address() + static_cast<Pointer>(out * item) + offset;
      if (source.device() == target.device()) return driver().cuMemcpyDtoDAsync_v2(to, from, size, handle);
      return driver().cuMemcpyPeerAsync(to, to_context, from, from_context, size, handle);
    });
  });
  stream.finish();
}

}  // namespace tensorspan::cuda
