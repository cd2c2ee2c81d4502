#pragma once

#include <mutex>
#include <optional>
#include <unordered_map>

#include "core/file/local_file.h"
#include "core/link/pending_notices.h"
#include "core/memory/segment.h"

namespace tensorspan {

/// The segments and files in host memory that one peer has announced. Thread-safe.
class PeerSegments {
 public:
  /// Exactly one of the two is set.
  struct Source {
    SegmentPtr segment;
    LocalFilePtr file;
  };

  /// Takes an `Announce`. A failure to map the segment is kept for `find` to throw.
  void add(const wire::Notice& announcement, Descriptor attachment);
  void remove(uint64_t id);
  /// Returns nothing for an id that has not been announced. Throws `Code::Protocol` if it could not be mapped.
  std::optional<Source> find(uint64_t id);

  /// For when the link has closed. Replaces the claims that came with the announcements by claims on just the blocks
  /// that are still borrowed from `lender`.
  void claim_borrowed_blocks(const PendingNotices& lender);

 private:
  struct Entry {
    Source source;
    /// Why `source` is empty.
    std::string failure;
    /// The descriptor that came with the announcement. Its claims cover the blocks that the peer lends from there.
    Descriptor announced;
  };

  std::mutex mutex_;
  std::unordered_map<uint64_t, Entry> entries_;
};

}  // namespace tensorspan
