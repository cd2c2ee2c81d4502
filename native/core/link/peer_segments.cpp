#include "core/link/peer_segments.h"

#include "core/base/error.h"
#include "core/link/borrowing.h"

namespace tensorspan {

void PeerSegments::add(const wire::Notice& announcement, Descriptor attachment) {
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_[announcement.segment];
  try {
    if (!attachment) fail(Code::Protocol, "Its descriptor did not arrive; `ulimit -n` may be too low.");
    if (announcement.extra == wire::kFile) {
      entry = {{nullptr, LocalFile::adopt(std::move(attachment), "a file that a peer mapped")}, {}, {}};
    } else {
      const SegmentPtr segment = Segment::open(attachment, announcement.segment, announcement.amount);
      entry = {{segment, nullptr}, {}, std::move(attachment)};
    }
  } catch (const Error& error) {
    entry.failure = error.what();
  }
}

void PeerSegments::remove(uint64_t id) {
  const std::lock_guard lock(mutex_);
  entries_.erase(id);
}

std::optional<PeerSegments::Source> PeerSegments::find(uint64_t id) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(id);
  if (found == entries_.end()) return std::nullopt;
  const Entry& entry = found->second;
  if (entry.source.segment || entry.source.file) return entry.source;
  fail(Code::Protocol, "its segment could not be mapped. ", entry.failure);
}

void PeerSegments::claim_borrowed_blocks(const PendingNotices& lender) {
  const std::lock_guard lock(mutex_);
  try {
    for (const BlockPtr& block : live_blocks()) {
      if (Borrowing::from(*block, lender) != nullptr) block->claim(block->segment()->claims());
    }
  } catch (const Error&) {
    // The kernel has no memory for a lock. The wider claims stay for as long as this process does.
    for (auto& [id, entry] : entries_) entry.announced.release();
  }
  for (auto& [id, entry] : entries_) {
    entry.announced.reset();
    if (const SegmentPtr& segment = entry.source.segment) discard_unclaimed_pages(segment, 0, segment->size());
  }
}

}  // namespace tensorspan
