#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "core/base/process_local.h"
#include "core/memory/claims.h"
#include "core/os/descriptor.h"
#include "core/os/pages.h"
#include "core/os/shared_memory.h"

namespace tensorspan {

/// The backing that `TENSORSPAN_SHM` selects: "memfd" or "shm". The default is the first, where the system has it.
os::Backing configured_backing();

[[noreturn]] void fail_shm_full(size_t bytes_needed);

/// A nameless shared-memory file, mapped whole. The kernel frees it when the last process that has it lets go, however
/// that process ends. Thread-safe.
class Segment {
 public:
  /// Makes a segment for blocks, with no pages yet.
  static std::shared_ptr<Segment> create(size_t size, os::Backing backing);
  /// Maps a peer's segment of blocks. A process maps each id once, so that one address names one byte. The claims of
  /// `file` end when the caller closes it.
  static std::shared_ptr<Segment> open(const Descriptor& file, uint64_t id, size_t size);

  /// Makes a segment that holds no blocks, from the configured backing. All of it is safe to touch.
  static std::shared_ptr<Segment> create_reserved(size_t size);
  /// Maps the whole of such a segment, which needs no id.
  static std::shared_ptr<Segment> open(Descriptor file);

  /// For a forked child with no second thread. Puts a new file, with a new id and a copy of the bytes `in_use`, in the
  /// place of a segment that the parent made.
  static void move_to_own_file(const std::shared_ptr<Segment>& segment,
                               std::span<const std::span<const std::byte>> in_use);

  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment();

  /// A random number that names a segment of blocks in every process. It is 0 for any other segment.
  uint64_t id() const { return id_; }
  int fd() const { return claims_->fd(); }
  std::byte* base() const { return base_; }
  size_t size() const { return size_; }
  /// Whether this process's pool allocates from it.
  bool is_own() const { return is_own_; }

  /// Sets pages aside, so that touching them cannot raise SIGBUS. False when the file system is full.
  bool reserve(size_t offset, size_t size);
  /// Gives back to the system the whole pages inside the range, in every process. They then read as zeros. False
  /// when the pages stay, as they always do without `os::Feature::PageRelease`.
  bool discard(size_t offset, size_t size);

  /// Maps whole pages of the file back in their place, over whatever was put there.
  bool remap(size_t offset, size_t size);

  /// What this process uses of a peer's segment, where no link to a lender covers it.
  const std::shared_ptr<Claims>& claims() const { return claims_; }
  /// Whether this process opened `fd` for a peer's segment by itself, so that all other claims show as another's.
  bool sees_all_claims() const { return sees_all_claims_; }
  /// Whether the table of claim_counts.h follows the segment's `size()` bytes.
  bool has_claim_table() const { return mapped_size_ > size_; }

 private:
  Segment(Descriptor file, uint64_t id, size_t size, size_t mapped_size, bool is_own);

  std::shared_ptr<Claims> claims_;
  uint64_t id_;
  std::byte* base_ = nullptr;
  size_t size_;
  size_t mapped_size_;
  bool is_own_;
  bool sees_all_claims_ = false;
  ForkDetector fork_detector_;
};

using SegmentPtr = std::shared_ptr<Segment>;

}  // namespace tensorspan
