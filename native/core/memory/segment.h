#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "core/base/process_local.h"
#include "core/memory/claims.h"
#include "core/os/descriptor.h"

namespace tensorspan {

enum class Backing { Memfd, Shm };

/// The backing that `TENSORSPAN_SHM` selects: "memfd" (the default) or "shm".
Backing configured_backing();

size_t page_size();
/// In bytes, with swap.
size_t machine_memory();

[[noreturn]] void fail_shm_full(size_t bytes_needed);

/// A nameless shared-memory file, mapped whole. The kernel frees it when the last process that has it lets go, however
/// that process ends. Thread-safe.
class Segment {
 public:
  static std::shared_ptr<Segment> create(size_t size, Backing backing);
  /// Maps a peer's segment. A process maps each id once, so that one address names one byte. The claims of `file` end
  /// when the caller closes it.
  static std::shared_ptr<Segment> open(const Descriptor& file, uint64_t id, size_t size);

  /// Maps the whole of a file that holds no blocks, and so needs no id.
  static std::shared_ptr<Segment> open(Descriptor file);

  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment();

  /// Random, not 0, and the same in every process.
  uint64_t id() const { return id_; }
  int fd() const { return claims_->fd(); }
  std::byte* base() const { return base_; }
  size_t size() const { return size_; }
  /// Whether this process's pool allocates from it.
  bool is_own() const { return is_own_; }

  /// Sets pages aside, so that touching them cannot raise SIGBUS. False when the file system is full.
  bool reserve(size_t offset, size_t size);
  /// Gives back to the system the whole pages inside the range, in every process. They then read as zeros.
  bool discard(size_t offset, size_t size);

  /// Maps whole pages of the file back in their place, over whatever was put there.
  bool remap(size_t offset, size_t size);

  /// What this process uses of a peer's segment, where no link to a lender covers it.
  const std::shared_ptr<Claims>& claims() const { return claims_; }
  /// Whether `fd` is a description that this process opened for a peer's segment, and so shows it all other claims.
  bool may_sweep() const { return may_sweep_; }

 private:
  Segment(Descriptor file, uint64_t id, size_t size, bool is_own);

  std::shared_ptr<Claims> claims_;
  uint64_t id_;
  std::byte* base_ = nullptr;
  size_t size_;
  bool is_own_;
  bool may_sweep_ = false;
  ForkDetector fork_detector_;
};

using SegmentPtr = std::shared_ptr<Segment>;

}  // namespace tensorspan
